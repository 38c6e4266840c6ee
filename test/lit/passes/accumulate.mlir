// RUN: dtc-opt %s --accumulate=micro-batches=2 --simplify | FileCheck %s --implicit-check-not=graph.accumulate
// RUN: dtc-opt %s --accumulate=micro-batches=2 --simplify \
// RUN:   --propagate-placements='ranks=2 zero=2 seeds=inputs,sums,zero,accumulators' --partition \
// RUN:   | FileCheck %s --check-prefix=ZERO2

#backward = #graph.origin<backward>
#update = #graph.origin<update>

graph.state @w parameter trainable : tensor<4xf32>

// CHECK: graph.program "train" {{.*}}micro_batches = 2
graph.program "train" batch 8 {
  // CHECK: graph.iteration
  // CHECK: %[[ROWS:.*]] = graph.gather {{.*}} -> tensor<4x4xf32>
  %x = graph.input "x" : tensor<8x4xf32>
  %y = graph.map exp(%x) : tensor<8x4xf32>

  // The two terms of a gradient are added within a micro-batch, and have one accumulator.
  // CHECK: %[[TERM:.*]] = graph.map add
  // CHECK-NEXT: graph.accumulate sum %[[TERM]] {graph.origin = #{{.*}}} : tensor<4xf32>
  // From ZeRO stage 2 a rank accumulates only its part.
  // ZERO2: %[[PART:.*]] = dist.collective reduce_scatter sum
  // ZERO2: graph.accumulate sum %[[PART]] {{.*}} : tensor<2xf32>
  %g1 = graph.reduce sum %x [0] {graph.origin = #backward} : tensor<8x4xf32> -> tensor<4xf32>
  %g2 = graph.reduce sum %y [0] {graph.origin = #backward} : tensor<8x4xf32> -> tensor<4xf32>
  %g = graph.map add(%g1, %g2) {graph.origin = #backward} : tensor<4xf32>

  %w = graph.read @w {graph.origin = #update} : tensor<4xf32>
  %next = graph.map sub(%w, %g) {graph.origin = #update} : tensor<4xf32>
  graph.write @w, %next {graph.origin = #update} : tensor<4xf32>
}

// Evaluation takes no more rows at once than training does.
// CHECK: graph.program "evaluate" {{.*}}micro_batches = 3
// CHECK: graph.accumulate max
graph.program "evaluate" batch 12 {
  %x = graph.input "x" : tensor<12x4xf32>
  %most = graph.reduce max %x [0, 1] : tensor<12x4xf32> -> tensor<f32>
  graph.output "most", %most : tensor<f32>
}
