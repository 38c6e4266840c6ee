// RUN: dtc-opt %s --total-metrics | FileCheck %s

// CHECK: graph.state @[[SUM:"evaluate/totals/0"]] transient : tensor<f64>
// CHECK: graph.state @[[COUNT:"evaluate/totals/1"]] transient : tensor<f64>
// CHECK: graph.state @[[TOP:"evaluate/totals/2"]] transient : tensor<f64>
// CHECK-LABEL: graph.program "evaluate"
graph.program "evaluate" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %sum = graph.reduce sum %x [0] : tensor<4xf32> -> tensor<f32>
  %count = graph.count %x [0] : tensor<4xf32> -> tensor<f32>
  %mean = graph.map div(%sum, %count) : tensor<f32>
  %root = graph.map sqrt(%mean) : tensor<f32>
  // The root is taken of the totals so far.
  // CHECK: graph.write @[[SUM]], %[[ALL:.*]] :
  // CHECK: graph.write @[[COUNT]], %[[ROWS:.*]] :
  // CHECK: %[[MEAN:.*]] = graph.map div(%[[ALL]], %[[ROWS]])
  // CHECK: %[[ROOT:.*]] = graph.map sqrt(%[[MEAN]])
  // CHECK: graph.output "root", %[[ROOT]]
  graph.output "root", %root : tensor<f32>

  // Metrics share their totals.
  // CHECK-NEXT: graph.output "total", %[[ALL]]
  graph.output "total", %sum : tensor<f32>

  %top = graph.reduce max %x [0] : tensor<4xf32> -> tensor<f32>
  // CHECK: %[[BEFORE:.*]] = graph.read @[[TOP]]
  // CHECK: graph.map max(%[[BEFORE]],
  graph.output "top", %top : tensor<f32>
}

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %sum = graph.reduce sum %x [0] : tensor<4xf32> -> tensor<f32>
  // CHECK: graph.output "loss", %{{.*}} : tensor<f32>
  graph.output "loss", %sum : tensor<f32>
}
