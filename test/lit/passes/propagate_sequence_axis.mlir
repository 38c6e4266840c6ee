// An axis that splits dimension 1 of the inputs needs no code of its own.
// RUN: dtc-opt %s --propagate-placements='axis=context ranks=2 input-dim=1 zero=1 seeds=inputs,sums,zero' --partition \
// RUN:   | FileCheck %s --implicit-check-not=dist.collective

#backward = #graph.origin<backward>
#update = #graph.origin<update>

// CHECK: dist.mesh = [#dist.axis<"context" = 2, input_dim 1>]
// CHECK: graph.state @m optimizer : tensor<2xf32>
graph.state @m optimizer : tensor<4xf32>

graph.program "train" batch 3 {
  // CHECK: graph.input "x" {{.*}} : tensor<3x5x4xf32>
  %x = graph.input "x" : tensor<3x10x4xf32>
  // An input without that dimension stays whole.
  // CHECK: graph.input "weights" : tensor<3xf32>
  %weights = graph.input "weights" : tensor<3xf32>
  %y = graph.dot %weights, %x batch [] x [] contract [0] x [0] {graph.origin = #backward} : (tensor<3xf32>, tensor<3x10x4xf32>) -> tensor<10x4xf32>
  // The gradient is a sum over the sequence, and ZeRO shards the state over the same ranks.
  // CHECK: dist.collective reduce_scatter sum {{.*}} -> tensor<2xf32>
  %g = graph.reduce sum %y [0] {graph.origin = #backward} : tensor<10x4xf32> -> tensor<4xf32>
  %m = graph.read @m {graph.origin = #update} : tensor<4xf32>
  %next = graph.map add(%m, %g) {graph.origin = #update} : tensor<4xf32>
  graph.write @m, %next {graph.origin = #update} : tensor<4xf32>
}
