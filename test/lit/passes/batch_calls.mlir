// RUN: dtc-opt %s --batch-calls | FileCheck %s

#update = #graph.origin<update>

kernel.loops @copy parallel [0] sequential [] inputs 1 {
^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
  %x = kernel.load %in at 0 by [1] : memref<?xf32>
  kernel.store %x, %out at 0 by [1] : memref<?xf32>
}

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 2 {
  %a = graph.input "a" : tensor<2xf32>
  %b = graph.input "b" : tensor<3xf32>
  // Calls outside the update stay apart.
  // CHECK: kernel.call @copy(%{{.*}}) extents [2]
  // CHECK-NEXT: kernel.call @copy(%{{.*}}) extents [3]
  %a0 = kernel.call @copy(%a) extents [2] : (tensor<2xf32>) -> tensor<2xf32>
  %b0 = kernel.call @copy(%b) extents [3] : (tensor<3xf32>) -> tensor<3xf32>
  // Two chains of two calls become two launches.
  // CHECK-NEXT: %[[FIRST:.*]]:2 = kernel.call @copy(%{{.*}}) extents [2, 3]
  // CHECK-NEXT: %[[SECOND:.*]]:2 = kernel.call @copy(%[[FIRST]]#0, %[[FIRST]]#1) extents [2, 3]
  // CHECK-NEXT: graph.output "a", %[[SECOND]]#0
  // CHECK-NEXT: graph.output "b", %[[SECOND]]#1
  %a1 = kernel.call @copy(%a0) extents [2] {graph.origin = #update} : (tensor<2xf32>) -> tensor<2xf32>
  %a2 = kernel.call @copy(%a1) extents [2] {graph.origin = #update} : (tensor<2xf32>) -> tensor<2xf32>
  graph.output "a", %a2 : tensor<2xf32>
  %b1 = kernel.call @copy(%b0) extents [3] {graph.origin = #update} : (tensor<3xf32>) -> tensor<3xf32>
  %b2 = kernel.call @copy(%b1) extents [3] {graph.origin = #update} : (tensor<3xf32>) -> tensor<3xf32>
  graph.output "b", %b2 : tensor<3xf32>
}
