// RUN: dtc-opt %s --split-input-file --offload='optimizer piece-bytes=256' | FileCheck %s
// RUN: dtc-opt %s --split-input-file --offload='optimizer piece-bytes=256' --assign-buffers --assign-streams | FileCheck %s --check-prefix=PLAN

// Each of two states takes the other's old value, so both are swapped in before either is swapped out.
// CHECK: plan.offloaded_bytes = 128
// CHECK: graph.state @a {{.*}} {plan.offloaded, plan.offset = 0 : i64}
// CHECK: graph.state @b {{.*}} {plan.offloaded, plan.offset = 64 : i64}
// CHECK: graph.state @count optimizer : tensor<f32>{{$}}
graph.state @a optimizer : tensor<4xf32>
graph.state @b optimizer : tensor<4xf32>
graph.state @count optimizer : tensor<f32>
graph.program "train" batch 1 {
  // CHECK-DAG: %[[A:.*]] = transfer.swap_in 0
  // CHECK-DAG: %[[B:.*]] = transfer.swap_in 64
  // CHECK: transfer.swap_out %[[B]] to 0
  // CHECK: transfer.swap_out %[[A]] to 64
  %a = graph.read @a : tensor<4xf32>
  %b = graph.read @b : tensor<4xf32>
  graph.write @a, %b : tensor<4xf32>
  graph.write @b, %a : tensor<4xf32>
}

// -----

kernel.loops @add parallel [0] sequential [] inputs 2 {
^bb0(%a: memref<?xf32>, %b: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %a at 0 by [1] : memref<?xf32>
  %y = kernel.load %b at 0 by [1] : memref<?xf32>
  %sum = kernel.apply add(%x, %y) : (f32, f32) -> f32
  kernel.store %sum, %out at 0 by [1] : memref<?xf32>
}
graph.state @large optimizer : tensor<200xf32>
graph.state @rare optimizer : tensor<4xf32>

graph.program "train" batch 200 {
  // 200 elements are three pieces of 64 and one of 8. The scratch memory holds three.
  // CHECK: transfer.stream @add(%{{[0-9]+}}) extent 200 piece 64 places [0, -1, 0] {{.*}} tensor<768xi8>
  // PLAN: plan.swap_in 0 to %[[FIRST:[0-9]+]] on copy : memref<64xf32>
  // PLAN: plan.swap_in 256 to
  // PLAN: plan.launch @add(%[[FIRST]], {{.*}} extents [64]
  // PLAN: plan.swap_out {{.*}} to 0 on copy_back
  // PLAN: plan.swap_in 768 to {{.*}} memref<8xf32>
  // PLAN: plan.launch {{.*}} extents [8]
  // PLAN: plan.swap_out {{.*}} to 768 on copy_back
  %x = graph.input "x" : tensor<200xf32>
  %large = graph.read @large : tensor<200xf32>
  %sum = kernel.call @add(%large, %x) extents [200] : (tensor<200xf32>, tensor<200xf32>) -> tensor<200xf32>
  graph.write @large, %sum : tensor<200xf32>

  // State that changes under a condition travels only when that holds.
  // CHECK-NEXT: %[[DUE:.*]] = graph.input "due"
  // CHECK-NEXT: graph.if %[[DUE]] () carried 0
  // CHECK-NEXT: %[[OLD:.*]] = transfer.swap_in 832
  // CHECK-NEXT: %[[NEW:.*]] = kernel.call @add(%[[OLD]], %[[OLD]])
  // CHECK-NEXT: transfer.swap_out %[[NEW]] to 832
  // CHECK-NOT: transfer.
  %due = graph.input "due" : tensor<i1>
  %rare = graph.read @rare : tensor<4xf32>
  %next = graph.if %due (%rare) carried 1 : (tensor<4xf32>) -> tensor<4xf32> {
    %old = graph.argument 0 : tensor<4xf32>
    %new = kernel.call @add(%old, %old) extents [4] : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    graph.yield %new : tensor<4xf32>
  }
  graph.write @rare, %next : tensor<4xf32>
}
