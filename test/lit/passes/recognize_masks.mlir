// RUN: dtc-opt %s --recognize-masks --split-input-file | FileCheck %s

// (j <= i) & (j > i - 4) & padding[b, j]
// CHECK-LABEL: graph.program
// CHECK: %[[PADDING:.*]] = graph.input "padding"
// CHECK-NOT: graph.map
// CHECK: %[[MASK:.*]] = graph.broadcast %{{.*}} [0, 2] : tensor<2x8xi1> -> tensor<2x8x8xi1>
// CHECK: graph.attention {{.*}} mask %[[MASK]] scale {{.*}} left 3 right 0
graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x8x4xf32>
  %padding = graph.input "padding" : tensor<2x8xi1>
  %count = graph.iota : tensor<8xi64>
  %i = graph.broadcast %count [1] : tensor<8xi64> -> tensor<2x8x8xi64>
  %j = graph.broadcast %count [2] : tensor<8xi64> -> tensor<2x8x8xi64>
  %four = graph.constant dense<4> : tensor<i64>
  %fours = graph.broadcast %four [] : tensor<i64> -> tensor<2x8x8xi64>
  %start = graph.map sub(%i, %fours) : tensor<2x8x8xi64>
  %past = graph.map le(%j, %i) : (tensor<2x8x8xi64>, tensor<2x8x8xi64>) -> tensor<2x8x8xi1>
  %near = graph.map gt(%j, %start) : (tensor<2x8x8xi64>, tensor<2x8x8xi64>) -> tensor<2x8x8xi1>
  %real = graph.broadcast %padding [0, 2] : tensor<2x8xi1> -> tensor<2x8x8xi1>
  %band = graph.map and(%past, %near) : tensor<2x8x8xi1>
  %mask = graph.map and(%band, %real) : tensor<2x8x8xi1>
  %y, %statistics = graph.attention %x, %x, %x mask %mask scale 0.5
      : (tensor<2x8x4xf32>, tensor<2x8x4xf32>, tensor<2x8x4xf32>, tensor<2x8x8xi1>)
      -> (tensor<2x8x4xf32>, tensor<2x8x2xf32>)
  graph.output "y", %y : tensor<2x8x4xf32>
}

// -----

// (ids[b, i] == ids[b, j]) & (at[b, j] < at[b, i])
// CHECK-LABEL: graph.program
// CHECK-NOT: x8x8x
// CHECK: graph.attention %{{[0-9]+}}, %{{[0-9]+}}, %{{[0-9]+}} positions {{.*}} segments {{.*}} right -1
graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x8x4xf32>
  %ids = graph.input "ids" : tensor<2x8xi64>
  %at = graph.input "at" : tensor<2x8xi64>
  %own = graph.broadcast %ids [0, 1] : tensor<2x8xi64> -> tensor<2x8x8xi64>
  %other = graph.broadcast %ids [0, 2] : tensor<2x8xi64> -> tensor<2x8x8xi64>
  %same = graph.map eq(%own, %other) : (tensor<2x8x8xi64>, tensor<2x8x8xi64>) -> tensor<2x8x8xi1>
  %here = graph.broadcast %at [0, 1] : tensor<2x8xi64> -> tensor<2x8x8xi64>
  %there = graph.broadcast %at [0, 2] : tensor<2x8xi64> -> tensor<2x8x8xi64>
  %past = graph.map lt(%there, %here) : (tensor<2x8x8xi64>, tensor<2x8x8xi64>) -> tensor<2x8x8xi1>
  %mask = graph.map and(%same, %past) : tensor<2x8x8xi1>
  %y, %statistics = graph.attention %x, %x, %x mask %mask scale 0.5
      : (tensor<2x8x4xf32>, tensor<2x8x4xf32>, tensor<2x8x4xf32>, tensor<2x8x8xi1>)
      -> (tensor<2x8x4xf32>, tensor<2x8x2xf32>)
  graph.output "y", %y : tensor<2x8x4xf32>
}

// -----

// A prefix that all queries see, (j <= i) | prefix[b, j], is no band.
// CHECK-LABEL: graph.program
// CHECK: %[[MASK:.*]] = graph.map or
// CHECK: graph.attention {{.*}} mask %[[MASK]] scale {{[^ ]*}} :
graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x8x4xf32>
  %prefix = graph.input "prefix" : tensor<2x8xi1>
  %count = graph.iota : tensor<8xi64>
  %i = graph.broadcast %count [1] : tensor<8xi64> -> tensor<2x8x8xi64>
  %j = graph.broadcast %count [2] : tensor<8xi64> -> tensor<2x8x8xi64>
  %past = graph.map le(%j, %i) : (tensor<2x8x8xi64>, tensor<2x8x8xi64>) -> tensor<2x8x8xi1>
  %shared = graph.broadcast %prefix [0, 2] : tensor<2x8xi1> -> tensor<2x8x8xi1>
  %mask = graph.map or(%past, %shared) : tensor<2x8x8xi1>
  %y, %statistics = graph.attention %x, %x, %x mask %mask scale 0.5
      : (tensor<2x8x4xf32>, tensor<2x8x4xf32>, tensor<2x8x4xf32>, tensor<2x8x8xi1>)
      -> (tensor<2x8x4xf32>, tensor<2x8x2xf32>)
  graph.output "y", %y : tensor<2x8x4xf32>
}
