// RUN: dtc-opt %s --split-input-file --autodiff --simplify \
// RUN:   | FileCheck %s --implicit-check-not=graph.gradient --implicit-check-not=graph.layer

graph.state @w parameter : tensor<2xf32>
graph.state @unused parameter : tensor<2xf32>

// The loss is sum(w * w) through two reads, so the gradient is w + w.
// CHECK-LABEL: graph.program "train"
graph.program "train" batch 0 {
  // CHECK: %[[W:.*]] = graph.read @w
  %w = graph.read @w : tensor<2xf32>
  %again = graph.read @w : tensor<2xf32>
  %unused = graph.read @unused : tensor<2xf32>
  %square = graph.map mul(%w, %again) : tensor<2xf32>
  %y = graph.layer "linear" %square from %unused {weight = @w} : tensor<2xf32> from tensor<2xf32>
  %loss = graph.reduce sum %y [0] : tensor<2xf32> -> tensor<f32>
  // CHECK: %[[G:.*]] = graph.map add(%[[W]], %[[W]])
  // CHECK: %[[ZERO:.*]] = graph.constant {graph.origin = #backward} dense<0.0
  // CHECK: %[[ZEROS:.*]] = graph.broadcast %[[ZERO]]
  %g:2 = graph.gradient %loss wrt %again, %unused
      : (tensor<f32>, tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  // CHECK: graph.write @w, %[[G]]
  // CHECK: graph.write @unused, %[[ZEROS]]
  graph.write @w, %g#0 : tensor<2xf32>
  graph.write @unused, %g#1 : tensor<2xf32>
}

// -----

graph.state @w parameter : tensor<4xf32>

// Slices that tile a tensor give it a concatenation, and nothing flows through a detach.
// CHECK-LABEL: graph.program "train"
graph.program "train" batch 0 {
  %w = graph.read @w : tensor<4xf32>
  // CHECK: %[[LOW:.*]] = graph.slice %{{.*}} from [0]
  // CHECK: %[[HIGH:.*]] = graph.slice %{{.*}} from [2]
  %low = graph.slice %w from [0] by [1] : tensor<4xf32> -> tensor<2xf32>
  %high = graph.slice %w from [2] by [1] : tensor<4xf32> -> tensor<2xf32>
  %product = graph.map mul(%low, %high) : tensor<2xf32>
  %fixed = graph.map detach(%low) : tensor<2xf32>
  %y = graph.map add(%product, %fixed) : tensor<2xf32>
  %loss = graph.reduce sum %y [0] : tensor<2xf32> -> tensor<f32>
  // CHECK-NEXT: %[[G:.*]] = graph.concat %[[HIGH]], %[[LOW]] dim 0
  // CHECK-NEXT: graph.write @w, %[[G]]
  %g = graph.gradient %loss wrt %w : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
  graph.write @w, %g : tensor<4xf32>
}
