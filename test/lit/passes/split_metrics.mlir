// RUN: dtc-opt %s --split-metrics --simplify | FileCheck %s

// CHECK-LABEL: graph.program "evaluate"
graph.program "evaluate" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  // CHECK: %[[SUM:.*]] = graph.reduce sum
  %sum = graph.reduce sum %x [0] : tensor<4xf32> -> tensor<f32>
  // CHECK: %[[COUNT:.*]] = graph.count
  %count = graph.count %x [0] : tensor<4xf32> -> tensor<f32>
  %mean = graph.map div(%sum, %count) : tensor<f32>

  // A mean is its sum over its count.
  // CHECK-DAG: %[[TOTAL:.*]] = graph.reshape %[[SUM]]
  // CHECK-DAG: %[[DIVISOR:.*]] = graph.reshape %[[COUNT]]
  // CHECK: graph.concat %[[TOTAL]], %[[DIVISOR]] dim 0
  // CHECK: graph.output "mean", %{{.*}} : tensor<1x2xf32>
  graph.output "mean", %mean : tensor<f32>

  // A total has the denominator 0.
  // CHECK: graph.concat %[[TOTAL]], %[[ZERO:.*]] dim 0
  // CHECK: graph.output "total"
  graph.output "total", %sum : tensor<f32>

  // A sum of the two has both terms.
  %both = graph.map add(%mean, %sum) : tensor<f32>
  // CHECK: graph.concat %[[TOTAL]], %[[DIVISOR]], %[[TOTAL]], %[[ZERO]] dim 0
  // CHECK: graph.output "both", %{{.*}} : tensor<2x2xf32>
  graph.output "both", %both : tensor<f32>

  // Anything else is weighted by the rows.
  // CHECK: %[[OTHER:.*]] = graph.map exp
  // CHECK: graph.map mul(%[[OTHER]], %{{.*}})
  %other = graph.map exp(%mean) : tensor<f32>
  graph.output "other", %other : tensor<f32>
}

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %sum = graph.reduce sum %x [0] : tensor<4xf32> -> tensor<f32>
  // CHECK: graph.output "loss", %{{.*}} : tensor<f32>
  graph.output "loss", %sum : tensor<f32>
}
