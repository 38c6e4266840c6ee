// RUN: dtc-opt %s --lower-checks | FileCheck %s --implicit-check-not=graph.check

graph.state @w parameter : tensor<f32>
graph.state @v parameter : tensor<f32>
graph.state @finite buffer : tensor<i1>

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 4 {
  %label = graph.input "label" : tensor<4xi64>
  %limit = graph.iota : tensor<4xi64>
  %new = graph.constant dense<1.0> : tensor<f32>
  // CHECK: %[[NEW:.*]] = graph.constant dense<1.0
  // The write comes before the check, and must still wait for it.
  graph.write @w, %new : tensor<f32>
  // CHECK: %[[FINITE:.*]] = graph.read @finite
  %finite = graph.read @finite : tensor<i1>
  graph.write @v, %new if %finite : tensor<f32>
  %ok = graph.map lt(%label, %limit) : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi1>
  // CHECK: %[[VERDICT:.*]] = graph.reduce min
  // CHECK: graph.status %[[VERDICT]] "label {} is too large" input "label"
  graph.check %ok, %label "label {} is too large" : tensor<4xi1>, tensor<4xi64>
  // CHECK: %[[HELD:.*]] = graph.map eq(%[[VERDICT]],
  // CHECK: graph.write @w, %[[NEW]] if %[[HELD]]
  // A write that has a predicate needs both.
  // CHECK: %[[BOTH:.*]] = graph.map and(%[[HELD]], %[[FINITE]])
  // CHECK: graph.write @v, %[[NEW]] if %[[BOTH]]
}

// A value that comes from two inputs names neither.
// CHECK-LABEL: graph.program "evaluate"
graph.program "evaluate" batch 4 {
  %a = graph.input "a" : tensor<4xi64>
  %b = graph.input "b" : tensor<4xi64>
  %sum = graph.map add(%a, %b) : tensor<4xi64>
  %ok = graph.map lt(%a, %b) : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi1>
  // CHECK: graph.status %{{.*}} "{}" input ""
  graph.check %ok, %sum "{}" : tensor<4xi1>, tensor<4xi64>
}
