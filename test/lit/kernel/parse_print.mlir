// Every op parses, and prints as it is written here.
// RUN: dtc-opt %s | dtc-opt | FileCheck %s

// CHECK: kernel.matmul @product f32 batch [2] m 3 n 4 k 5 a [0, 15, 5, 1] b [0, 0, 1, 5] c [0, 12, 4, 1]
kernel.matmul @product f32 batch [2] m 3 n 4 k 5 a [0, 15, 5, 1] b [0, 0, 1, 5] c [0, 12, 4, 1]

// CHECK: kernel.matmul @linear f32 batch [] m 3 n 4 k 5 a [0, 5, 1] b [0, 1, 5] c [0, 4, 1] bias tf32
kernel.matmul @linear f32 batch [] m 3 n 4 k 5 a [0, 5, 1] b [0, 1, 5] c [0, 4, 1] bias tf32

// CHECK: kernel.convolution @blur f32 input x [1, 1, 8, 8] w [2, 1, 3, 3] y [1, 2, 6, 6] strides [1, 1] padding [0, 0] dilations [1, 1] groups 1
kernel.convolution @blur f32 input x [1, 1, 8, 8] w [2, 1, 3, 3] y [1, 2, 6, 6] strides [1, 1] padding [0, 0] dilations [1, 1] groups 1

// CHECK: kernel.loops @rows parallel [8] sequential [4] inputs 1 {
kernel.loops @rows parallel [8] sequential [4] inputs 1 {
// CHECK-NEXT: ^bb0(%in0: memref<?xf32>, %out0: memref<?xf32>):
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  // CHECK-NEXT: kernel.index at -1 by [0, 1] : i64
  %i = kernel.index at -1 by [0, 1] : i64
  // CHECK-NEXT: kernel.constant 0 : i64
  %zero = kernel.constant 0 : i64
  // CHECK-NEXT: kernel.apply ge(%{{.*}}, %{{.*}}) : (i64, i64) -> i1
  %inside = kernel.apply ge(%i, %zero) : (i64, i64) -> i1
  // CHECK-NEXT: kernel.load %in0 at 0 by [4, 0] plus %{{.*}} if %{{.*}} : memref<?xf32>
  %x = kernel.load %in at 0 by [4, 0] plus %i if %inside : memref<?xf32>
  // CHECK-NEXT: kernel.reduce max %{{.*}} : f32
  %top = kernel.reduce max %x : f32
  // CHECK-NEXT: kernel.store %{{.*}}, %out0 at 0 by [1, 0] : memref<?xf32>
  kernel.store %top, %out at 0 by [1, 0] : memref<?xf32>
}

kernel.loops @count parallel [] sequential [6] inputs 1 {
^bb0(%in: memref<?xi64>, %out: memref<?xi64>):
  %row = kernel.load %in at 0 by [1] : memref<?xi64>
  // CHECK: kernel.scatter %{{.*}}, %out0 at 0 by [0] row %{{.*}} of 3 by 1 : memref<?xi64>
  kernel.scatter %row, %out at 0 by [0] row %row of 3 by 1 : memref<?xi64>
}

graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x4xf32>
  // CHECK: kernel.call @rows(%{{.*}}, %{{.*}}) extents [8, 8] :
  %y:2 = kernel.call @rows(%x, %x) extents [8, 8]
      : (tensor<8x4xf32>, tensor<8x4xf32>) -> (tensor<8xf32>, tensor<8xf32>)
  // CHECK-NEXT: kernel.window %{{.*}} along [0, 0] by [2, 1] : tensor<8xf32> -> tensor<3x4xf32>
  %w = kernel.window %y#0 along [0, 0] by [2, 1] : tensor<8xf32> -> tensor<3x4xf32>
}
