// RUN: dtc-opt %s --split-input-file --verify-diagnostics --assign-buffers | FileCheck %s
// RUN: dtc-opt %s --split-input-file --verify-diagnostics --set-target=name=cuda --assign-buffers \
// RUN:   | FileCheck %s --check-prefix=WORKSPACE

// On a GPU, each of the six buffers takes 256 bytes, and the workspace no more than all of them.
// WORKSPACE: plan.arena_bytes = 3072 : i64, plan.live_bytes = 3072 : i64, plan.workspace = array<i64: 1536, 1536>

kernel.loops @negate parallel [0] sequential [] inputs 1 {
^code(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [1] : memref<?xf32>
  %y = kernel.apply neg(%x) : (f32) -> f32
  kernel.store %y, %out at 0 by [1] : memref<?xf32>
}

// Three states of 64 bytes, then the input, then the two that are set aside.
// CHECK: module attributes {plan.arena_bytes = 384
// CHECK: graph.state @a {{.*}} {plan.offset = 0
// CHECK: graph.state @b {{.*}} {plan.offset = 64
// CHECK: graph.state @w {{.*}} {plan.offset = 128
graph.state @a buffer : tensor<4xf32>
graph.state @b buffer : tensor<4xf32>
graph.state @w parameter : tensor<4xf32>

graph.program "train" batch 4 {
  // A chain of temporaries shares one buffer, whatever its shape.
  // CHECK: %[[X:.*]] = plan.buffer 192 : memref<4xf32>
  // CHECK: plan.input "x", %[[X]]
  // CHECK: plan.launch @negate(%[[X]], %[[X]]) extents [4] flops 4
  // CHECK: %[[SQUARE:.*]] = plan.buffer 192 : memref<2x2xf32>
  // CHECK: plan.collective all_reduce sum <"data" = 2> (%[[SQUARE]]) to (%[[SQUARE]])
  %x = graph.input "x" : tensor<4xf32>
  %y = kernel.call @negate(%x) extents [4] : (tensor<4xf32>) -> tensor<4xf32>
  %square = graph.reshape %y : tensor<4xf32> -> tensor<2x2xf32>
  %z = dist.collective all_reduce sum <"data" = 2> (%square) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  graph.output "z", %z : tensor<2x2xf32>

  // CHECK: %[[W:.*]] = plan.buffer 128
  // CHECK: plan.launch @negate(%[[W]], %[[W]])
  %w = graph.read @w : tensor<4xf32>
  %new = kernel.call @negate(%w) extents [4] : (tensor<4xf32>) -> tensor<4xf32>
  graph.write @w, %new : tensor<4xf32>

  // States that trade values are both set aside first, and an output sees the old value.
  // CHECK: plan.output "old", %[[OLD_A:.*]] :
  // CHECK: plan.copy %[[A:.*]] to %[[OLD_A]] :
  // CHECK: plan.copy %[[B:.*]] to %[[OLD_B:.*]] :
  // CHECK: plan.copy %[[OLD_B]] to %[[A]]
  // CHECK: plan.copy %[[OLD_A]] to %[[B]]
  %a = graph.read @a : tensor<4xf32>
  %b = graph.read @b : tensor<4xf32>
  graph.output "old", %a : tensor<4xf32>
  graph.write @a, %b : tensor<4xf32>
  graph.write @b, %a : tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  // expected-error @+1 {{is no command; fusion must come first}}
  %positions = graph.iota : tensor<4xi64>
}

// -----

// 32 MiB, and what the convolution asks for.
// WORKSPACE: plan.workspace = array<i64: 0, 33554864>
kernel.convolution @blur f32 output x [1, 3, 8, 8] w [4, 3, 3, 3] y [1, 4, 8, 8]
    strides [1, 1] padding [1, 1] dilations [1, 1] groups 1 {workspace = 432 : si64}
