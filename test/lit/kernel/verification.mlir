// RUN: dtc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{needs loops of positive sizes}}
kernel.loops @k parallel [0] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  kernel.store %x, %out at 0 by [2, 1] : memref<?xf32>
}

// -----

// expected-error @+1 {{has more than 63 loops}}
kernel.loops @k parallel [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
    1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1] sequential [] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  kernel.store %x, %out at 0 by [2, 1] : memref<?xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{does not belong in a kernel}}
  %c = graph.iota : tensor<2xi64>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{needs a stride for each of 2 loops}}
  %x = kernel.load %in at 0 by [1] : memref<?xf32>
}

// -----

// expected-error @+1 {{needs its inputs and at least one output as arguments}}
kernel.loops @k parallel [4] sequential [2] inputs 2 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
}

// -----

// expected-error @+1 {{takes only buffers}}
kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: f32, %out: memref<?xf32>):
  %i = kernel.index at 0 by [0, 1] : i64
}

// -----

// expected-error @+1 {{never writes buffer 1}}
kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  // expected-error @+1 {{writes to an input}}
  kernel.store %x, %in at 0 by [2, 1] : memref<?xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // expected-error @+1 {{reads an output}}
  %x = kernel.load %out at 0 by [2, 1] : memref<?xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  // expected-error @+1 {{stores several values to one element}}
  kernel.store %x, %out at 0 by [1, 0] : memref<?xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  // expected-error @+1 {{needs a position that varies along sequential loops, and all of them}}
  kernel.store_sum %x, %out at 0 by [1, 0] : memref<?xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  // expected-error @+1 {{needs a parallel loop to run over}}
  kernel.store_sum %x, %out at 0 by [2, 1] : memref<?xf32>
}

// -----

kernel.loops @k parallel [3, 4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %parts: memref<?xf32>, %all: memref<?xf32>):
  %x = kernel.load %in at 0 by [8, 2, 1] : memref<?xf32>
  kernel.store_sum %x, %parts at 0 by [2, 0, 1] : memref<?xf32>
  // expected-error @+1 {{must run over the same loops as the kernel's other sums}}
  kernel.store_sum %x, %all at 0 by [0, 0, 1] : memref<?xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  %i = kernel.index at 0 by [0, 1] : i64
  kernel.store %x, %out at 0 by [2, 1] : memref<?xf32>
  // expected-error @+1 {{must be the only op that writes or reduces}}
  kernel.scatter %x, %out at 0 by [2, 0] row %i of 2 by 1 : memref<?xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  %i = kernel.index at 0 by [0, 1] : i64
  // expected-error @+1 {{needs a position that varies along just the parallel loops}}
  kernel.scatter %x, %out at 0 by [2, 1] row %i of 2 by 1 : memref<?xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  // expected-error @+1 {{needs 2 operands}}
  %y = kernel.apply add(%x) : (f32) -> f32
  kernel.store %x, %out at 0 by [2, 1] : memref<?xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  // expected-error @+1 {{takes other types in 'not'}}
  %y = kernel.apply not(%x) : (f32) -> f32
  kernel.store %x, %out at 0 by [2, 1] : memref<?xf32>
}

// -----

// expected-error @+1 {{needs positive sizes}}
kernel.matmul @k f32 batch [] m 2 n 2 k 0 a [0, 2, 1] b [0, 2, 1] c [0, 2, 1]

// -----

// expected-error @+1 {{needs 4 numbers for a}}
kernel.matmul @k f32 batch [3] m 2 n 2 k 2 a [0, 2, 1] b [0, 2, 1] c [0, 2, 1]

// -----

// expected-error @+1 {{needs no negative number in a}}
kernel.matmul @k f32 batch [3] m 2 n 2 k 2 a [8, -4, 2, 1] b [0, 0, 2, 1] c [0, 4, 2, 1]

// -----

// expected-error @+1 {{takes a bias only with contiguous rows in c and no batch}}
kernel.matmul @k f32 batch [] m 2 n 2 k 2 a [0, 2, 1] b [0, 2, 1] c [0, 1, 2] bias

// -----

// expected-error @+1 {{needs two or three spatial dimensions throughout}}
kernel.convolution @k f32 output x [1, 1, 8] w [1, 1, 3] y [1, 1, 6] strides [1] padding [0] dilations [1] groups 1

// -----

// expected-error @+1 {{needs positive sizes}}
kernel.convolution @k f32 output x [1, 1, 3, 3] w [1, 1, 3, 3] y [1, 1, 1, 1] strides [1, 0] padding [0, 0] dilations [1, 1] groups 1

// -----

// expected-error @+1 {{takes an activation only with one dense result of 16 bits}}
kernel.matmul @k bf16 batch [] m 2 n 2 k 2 a [0, 2, 1] b [0, 2, 1] c [0, 4, 1] activation relu unfused @relu

// -----

// expected-error @+1 {{needs a flat kernel that applies its activation}}
kernel.matmul @k bf16 batch [] m 2 n 2 k 2 a [0, 2, 1] b [0, 2, 1] c [0, 2, 1] activation relu unfused @relu

// -----

// expected-error @+1 {{needs contiguous rows or columns in b}}
kernel.matmul @k f32 batch [] m 2 n 2 k 2 a [0, 2, 1] b [0, 1, 1] c [0, 2, 1]

// -----

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x2xf32>
  // expected-error @+1 {{needs a positive extent for each of at least one call}}
  %y = kernel.call @k(%x) extents [] : (tensor<4x2xf32>) -> tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x2xf32>
  // expected-error @+1 {{needs as many operands and results for each call}}
  %y = kernel.call @k(%x) extents [4, 4] : (tensor<4x2xf32>) -> tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x2xf32>
  // expected-error @+1 {{names no kernel: @k}}
  %y = kernel.call @k(%x) extents [4] : (tensor<4x2xf32>) -> tensor<4x2xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  kernel.store %x, %out at 0 by [2, 1] : memref<?xf32>
}

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x2xf32>
  // expected-error @+1 {{the first 1 as operands}}
  %y = kernel.call @k(%x) extents [4] : (tensor<4x2xf32>) -> tensor<4x2xi32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  kernel.store %x, %out at 0 by [2, 1] : memref<?xf32>
}

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x2xf32>
  // expected-error @+1 {{needs an extent of 4}}
  %y = kernel.call @k(%x) extents [8] : (tensor<4x2xf32>) -> tensor<4x2xf32>
}

// -----

kernel.loops @k parallel [4] sequential [2] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [2, 1] : memref<?xf32>
  kernel.store %x, %out at 0 by [2, 1] : memref<?xf32>
}

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x2xf32>
  // expected-error @+1 {{reaches element 7 of 'tensor<7xf32>'}}
  %y = kernel.call @k(%x) extents [4] : (tensor<4x2xf32>) -> tensor<7xf32>
}

// -----

kernel.matmul @k f32 batch [] m 4 n 4 k 2 a [1, 2, 1] b [0, 1, 2] c [0, 4, 1]

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x2xf32>
  // expected-error @+1 {{reaches element 8 of 'tensor<4x2xf32>'}}
  %y = kernel.call @k(%x, %x) extents [1] : (tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<4x4xf32>
}

// -----

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x2xf32>
  // expected-error @+1 {{needs a dimension and a step for each dimension of its result}}
  %y = kernel.window %x along [0] by [1] : tensor<4x2xf32> -> tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x2xf32>
  // expected-error @+1 {{must stay inside its operand}}
  %y = kernel.window %x along [0, 0] by [1, 1] : tensor<4x2xf32> -> tensor<4x2xf32>
}

// -----

// expected-error @+1 {{needs a positive panel to be wide, in parts or by Winograd's method}}
kernel.convolution @k f32 output x [1, 1, 3, 3] w [1, 1, 3, 3] y [1, 1, 1, 1] strides [1, 1] padding [0, 0] dilations [1, 1] groups 1 winograd 2

// -----

// expected-error @+1 {{computes only its output or the parts of its weight}}
kernel.convolution @k f32 input x [1, 1, 3, 3] w [1, 1, 3, 3] y [1, 1, 1, 1] strides [1, 1] padding [0, 0] dilations [1, 1] groups 1 channels_last panel 16
