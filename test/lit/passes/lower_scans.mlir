// RUN: dtc-opt %s --prepare-scans | FileCheck %s
// RUN: dtc-opt %s --prepare-scans --hoist-invariants | FileCheck %s --check-prefix=HOISTED
// RUN: dtc-opt %s --prepare-scans --fuse-loops --hoist-invariants --schedule --assign-buffers \
// RUN:   | FileCheck %s --check-prefix=PLAN
// RUN: dtc-opt %s --set-target=name=cuda --prepare-scans | FileCheck %s --check-prefix=GPU

graph.state @decay parameter : tensor<f32>
graph.state @ys buffer : tensor<8x3xf32>

// The broadcast enters the body, and the stack gets a value of its own.
// CHECK: graph.scan 8 reverse
// CHECK: graph.broadcast
// CHECK: %[[NEXT:.*]] = graph.map add
// CHECK: %[[COPY:.*]] = graph.map detach(%[[NEXT]])
// CHECK: graph.yield %[[NEXT]], %[[COPY]]

// HOISTED: graph.broadcast
// HOISTED: graph.scan 8 reverse
// HOISTED-NOT: graph.broadcast

// One kernel does a step, on slices that move backwards.
// PLAN: plan.procedure @scan slots [12, 12]
// PLAN-COUNT-1: plan.launch
// PLAN-NOT: plan.copy
// PLAN: plan.program
// PLAN-NOT: plan.copy
// PLAN: plan.repeat 8
// PLAN-NEXT: plan.call @scan(%{{.*}}) offsets [84, 84] strides [-12, -12]

// On a GPU, steps of 12 bytes are padded to 16.
// GPU: graph.scan 8 reverse {{.*}}tensor<8x4xf32>{{.*}} -> (tensor<3xf32>, tensor<8x4xf32>)
graph.program "train" batch 8 {
  %xs = graph.input "x" : tensor<8x3xf32>
  %decay = graph.read @decay : tensor<f32>
  %decays = graph.broadcast %decay [] : tensor<f32> -> tensor<3xf32>
  %last, %ys = graph.scan 8 reverse (%decays, %xs, %decays) carried 1 sliced 1
      : (tensor<3xf32>, tensor<8x3xf32>, tensor<3xf32>) -> (tensor<3xf32>, tensor<8x3xf32>) {
    %h = graph.argument 0 : tensor<3xf32>
    %x = graph.argument 1 : tensor<3xf32>
    %d = graph.argument 2 : tensor<3xf32>
    %kept = graph.map mul(%h, %d) : tensor<3xf32>
    %next = graph.map add(%kept, %x) : tensor<3xf32>
    graph.yield %next, %next : tensor<3xf32>, tensor<3xf32>
  }
  graph.write @ys, %ys : tensor<8x3xf32>
}
