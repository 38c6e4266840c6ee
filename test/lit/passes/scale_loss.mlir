// RUN: dtc-opt %s --split-input-file --scale-loss=settings=scale. --verify-diagnostics | FileCheck %s

#backward = #graph.origin<backward>
#update = #graph.origin<update>

// CHECK: graph.state @"optimizer/loss_scale" optimizer : tensor<f32>
// CHECK: graph.state @"optimizer/good_steps" optimizer : tensor<i64>
graph.state @w parameter trainable : tensor<4xf32>
graph.state @h carried per_row : tensor<4xf32>

// CHECK-LABEL: graph.program "init"
// CHECK: graph.scalar "scale.init_scale"
// CHECK: graph.write @"optimizer/loss_scale"
// CHECK: graph.write @"optimizer/good_steps"
graph.program "init" batch 0 {
  %ones = graph.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  graph.write @w, %ones : tensor<4xf32>
}

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 4 {
  %w = graph.read @w : tensor<4xf32>
  %x = graph.input "x" : tensor<4xf32>
  // The rows go on after a skipped step, so their state is written in any case.
  // CHECK: graph.write @h, %{{[0-9]+}} : tensor
  graph.write @h, %x : tensor<4xf32>
  // CHECK: %[[LOSS:.*]] = graph.reduce sum
  %loss = graph.reduce sum %w [0] : tensor<4xf32> -> tensor<f32>
  // CHECK: graph.output "loss", %[[LOSS]]
  graph.output "loss", %loss : tensor<f32>
  // CHECK: %[[SCALE:.*]] = graph.read @"optimizer/loss_scale"
  // CHECK: %[[SCALED:.*]] = graph.map mul(%[[LOSS]], %[[SCALE]])
  // CHECK: %[[G:.*]] = graph.gradient %[[SCALED]] wrt
  %g = graph.gradient %loss wrt %w {graph.origin = #backward}
      : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  // CHECK: %[[UNSCALED:.*]] = graph.map mul(%[[G]], %{{.*}}) {graph.origin = #update}
  // CHECK: %[[FINITE:.*]] = graph.map eq
  // CHECK: %[[NEXT:.*]] = graph.map sub(%{{.*}}, %[[UNSCALED]])
  %next = graph.map sub(%w, %g) {graph.origin = #update} : tensor<4xf32>
  // CHECK: graph.write @w, %[[NEXT]] if %[[FINITE]]
  graph.write @w, %next {graph.origin = #update} : tensor<4xf32>
  // CHECK: graph.scalar "scale.growth_factor"
  // CHECK: graph.write @"optimizer/loss_scale", %{{[0-9]+}} {
  // CHECK: graph.output "loss_scale", %[[SCALE]]
  // CHECK: graph.output "skipped"
}

// -----

// expected-error @below {{needs one graph.gradient, and an init program}}
graph.program "train" batch 0 {
  %rate = graph.scalar "lr" : tensor<f64>
}
