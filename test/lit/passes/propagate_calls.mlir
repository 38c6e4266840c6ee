// RUN: dtc-opt %s --propagate-placements='ranks=2 zero=3 seeds=inputs,sums,zero' --partition \
// RUN:   | dtc-opt | FileCheck %s --implicit-check-not=dist.collective

#backward = #graph.origin<backward>
#update = #graph.origin<update>

// Only the first weight is named in the function, but the second is split like it.
// CHECK: graph.state @a parameter trainable : tensor<2x4xf32>
graph.state @a parameter trainable : tensor<4x4xf32>
// CHECK: graph.state @b parameter trainable : tensor<2x4xf32>
graph.state @b parameter trainable : tensor<4x4xf32>

graph.program "train" batch 6 {
  // The rows stay split across every border, and the collectives of a block stand once, in its body.
  %f = graph.func "Block" states [@a] {
    // CHECK: graph.enter : tensor<3x4xf32>
    %h0, %x = graph.enter : tensor<6x4xf32>
    %w = graph.read @a : tensor<4x4xf32>
    // CHECK: dist.collective all_gather
    %y = graph.dot %x, %w batch [] x [] contract [1] x [0] : (tensor<6x4xf32>, tensor<4x4xf32>) -> tensor<6x4xf32>
    // CHECK: graph.suspend {{.*}} : (tensor<3x4xf32>) -> tensor<3x4xf32>
    %h1, %dy = graph.suspend %h0 (%y) : (tensor<6x4xf32>) -> tensor<6x4xf32>
    // CHECK: dist.collective all_gather
    %dx = graph.dot %dy, %w batch [] x [] contract [1] x [1] {graph.origin = #backward} : (tensor<6x4xf32>, tensor<4x4xf32>) -> tensor<6x4xf32>
    // CHECK: dist.collective reduce_scatter sum
    %g = graph.dot %x, %dy batch [] x [] contract [0] x [0] {graph.origin = #backward} : (tensor<6x4xf32>, tensor<6x4xf32>) -> tensor<4x4xf32>
    // CHECK: graph.suspend {{.*}} : (tensor<3x4xf32>) -> ()
    %h2 = graph.suspend %h1 (%dx) : (tensor<6x4xf32>) -> ()
    // This block's term of the gradient's norm leaves it as a partial sum.
    %squares = graph.map mul(%g, %g) {graph.origin = #update} : tensor<4x4xf32>
    %term = graph.reduce sum %squares [0, 1] {graph.origin = #update} : tensor<4x4xf32> -> tensor<f32>
    %next = graph.map sub(%w, %g) {graph.origin = #update} : tensor<4x4xf32>
    graph.write @a, %next {graph.origin = #update} : tensor<4x4xf32>
    %h3 = graph.suspend %h2 (%term) : (tensor<f32>) -> ()
  }
  %x = graph.input "x" : tensor<6x4xf32>
  // A running sum needs all rows. So the first call gets a whole tensor, and the caller takes its part.
  // CHECK: dist.collective all_gather
  // CHECK: %[[FIRST:.*]] = graph.gather {{.*}} -> tensor<3x4xf32>
  // CHECK: graph.call %{{.*}} (%[[FIRST]]) states [@a]
  // CHECK-NEXT: graph.call {{.*}} states [@b] : (tensor<3x4xf32>) -> tensor<3x4xf32>
  // CHECK-NOT: graph.gather
  %sums = graph.cumsum %x dim 0 : tensor<6x4xf32>
  %a1, %y1 = graph.call %f (%sums) states [@a] : (tensor<6x4xf32>) -> tensor<6x4xf32>
  %b1, %y2 = graph.call %f (%y1) states [@b] : (tensor<6x4xf32>) -> tensor<6x4xf32>
  %d2 = graph.map sub(%y2, %x) {graph.origin = #backward} : tensor<6x4xf32>
  %b2, %d1 = graph.call %b1 (%d2) : (tensor<6x4xf32>) -> tensor<6x4xf32>
  %a2, %d0 = graph.call %a1 (%d1) : (tensor<6x4xf32>) -> tensor<6x4xf32>
  %a3, %ta = graph.call %a2 () : () -> tensor<f32>
  %b3, %tb = graph.call %b2 () : () -> tensor<f32>
  // The terms of all blocks are added before they travel.
  // CHECK: %[[NORM:.*]] = graph.map add
  // CHECK-NEXT: dist.collective all_reduce sum {{.*}}(%[[NORM]])
  %norm = graph.map add(%ta, %tb) {graph.origin = #update} : tensor<f32>
  graph.output "norm", %norm {graph.origin = #update} : tensor<f32>
}
