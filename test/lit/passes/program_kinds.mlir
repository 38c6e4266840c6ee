// Passes go by a program's kind, whatever its name is and however many there are of that kind.
// RUN: dtc-opt %s --lower-checks --lower-conditional-writes --total-metrics --accumulate=micro-batches=2 | FileCheck %s

// CHECK-DAG: graph.state @"near/totals/0" transient
// CHECK-DAG: graph.state @"train/totals/0" transient
graph.state @g parameter : tensor<f32>
graph.state @d parameter : tensor<f32>

// CHECK-LABEL: graph.program "generator" kind train batch 4 attributes {micro_batches = 2
// CHECK: graph.accumulate sum
// CHECK: %[[KEPT:.*]] = graph.map select({{.*}} tensor<f32>{{$}}
// CHECK-NEXT: graph.write @g, %[[KEPT]]
graph.program "generator" kind train batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %label = graph.input "label" : tensor<4xi64>
  %ok = graph.input "ok" : tensor<4xi1>
  graph.check %ok, %label "{}" : tensor<4xi1>, tensor<4xi64>
  %sum = graph.reduce sum %x [0] : tensor<4xf32> -> tensor<f32>
  graph.write @g, %sum : tensor<f32>
}

// CHECK-LABEL: graph.program "critic" kind train batch 4 attributes {micro_batches = 2
// CHECK: graph.accumulate max
graph.program "critic" kind train batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %most = graph.reduce max %x [0] : tensor<4xf32> -> tensor<f32>
  graph.write @d, %most : tensor<f32>
}

// CHECK-LABEL: graph.program "near" kind evaluate
// CHECK: graph.write @"near/totals/0"
graph.program "near" kind evaluate batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %sum = graph.reduce sum %x [0] : tensor<4xf32> -> tensor<f32>
  graph.output "sum", %sum : tensor<f32>
}

// CHECK-LABEL: graph.program "train" kind evaluate
// CHECK: graph.write @"train/totals/0"
graph.program "train" kind evaluate batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %sum = graph.reduce sum %x [0] : tensor<4xf32> -> tensor<f32>
  graph.output "sum", %sum : tensor<f32>
}
