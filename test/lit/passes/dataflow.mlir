// RUN: dtc-opt %s --assign-buffers | FileCheck %s

// What assign-buffers tells the reports: the kind of each temporary, and what each command reads.

#forward = #graph.origin<forward>
#backward = #graph.origin<backward>
#update = #graph.origin<update>

kernel.matmul @product f32 batch [] m 2 n 2 k 2 a [0, 2, 1] b [0, 2, 1] c [0, 2, 1]
graph.state @w parameter trainable : tensor<2x2xf32>

// CHECK: plan.temporary batch {{[0-9]+}} from 0 to 3 producer -1
// CHECK-NEXT: plan.temporary working_weight {{[0-9]+}} from 0 to 2 producer 0
// CHECK-NEXT: plan.temporary activation {{[0-9]+}} from 1 to 2 producer 1
// CHECK-NEXT: plan.temporary activation_gradient {{[0-9]+}} from 2 to 3 producer 2
// The all-reduce writes over its source, and both are the gradient.
// CHECK-NEXT: plan.temporary gradient [[PLACE:[0-9]+]] from 3 to 3 producer 3
// CHECK-NEXT: plan.temporary gradient [[PLACE]] from 4 to 5 producer 4
// CHECK: plan.reads 0 results [] states ["w"] inputs []
// CHECK-NEXT: plan.reads 1 results [0] states [] inputs ["x"]
// CHECK-NEXT: plan.reads 2 results [1, 0] states [] inputs []
// CHECK-NEXT: plan.reads 3 results [2] states [] inputs ["x"]
// CHECK-NEXT: plan.reads 4 results [3] states [] inputs []
// CHECK-NEXT: plan.reads 5 results [4] states [] inputs []
!t = tensor<2x2xf32>
graph.program "train" batch 2 {
  %x = graph.input "x" : !t
  %w = graph.read @w : !t
  %square = kernel.call @product(%w, %w) extents [1] {graph.origin = #forward} : (!t, !t) -> !t
  %y = kernel.call @product(%x, %square) extents [1] {graph.origin = #forward} : (!t, !t) -> !t
  %dy = kernel.call @product(%y, %square) extents [1] {graph.origin = #backward} : (!t, !t) -> !t
  %term = kernel.call @product(%x, %dy) extents [1] {graph.origin = #backward} : (!t, !t) -> !t
  %dw = dist.collective all_reduce sum <"data" = 2> (%term) {graph.origin = #backward} : (!t) -> !t
  %new = kernel.call @product(%dw, %dw) extents [1] {graph.origin = #update} : (!t, !t) -> !t
  graph.write @w, %new : !t
}
