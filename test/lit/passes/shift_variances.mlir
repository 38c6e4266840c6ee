// RUN: dtc-opt %s --shift-variances | FileCheck %s

graph.program "train" batch 12 {
  // CHECK: %[[MEAN:.*]] = graph.input "mean"
  %x = graph.input "x" : tensor<12x4xf32>
  %mean = graph.input "mean" : tensor<4xf32>
  %means = graph.broadcast %mean [1] : tensor<4xf32> -> tensor<12x4xf32>
  %centred = graph.map sub(%x, %means) : tensor<12x4xf32>
  %squares = graph.map mul(%centred, %centred) : tensor<12x4xf32>
  %parts = graph.reshape %squares : tensor<12x4xf32> -> tensor<2x6x4xf32>

  // The sums over each six rows use the third of those, and not the mean.
  // CHECK: %[[MEANS:.*]] = graph.broadcast %[[MEAN]] [1] : tensor<4xf32> -> tensor<2x4xf32>
  // CHECK: %[[ROW:.*]] = graph.slice %[[X:.*]] from [0, 2, 0]
  // CHECK: %[[PIVOTS:.*]] = graph.reshape %[[ROW]]
  // CHECK: %[[SPREAD:.*]] = graph.broadcast %[[PIVOTS]] [0, 2]
  // CHECK: %[[D:.*]] = graph.map sub(%[[X]], %[[SPREAD]])
  // CHECK: graph.reduce sum %[[D]] [1]
  // CHECK: %[[D2:.*]] = graph.map mul(%[[D]], %[[D]])
  // CHECK: graph.reduce sum %[[D2]] [1]
  // CHECK: graph.map sub(%[[PIVOTS]], %[[MEANS]])
  %partial = graph.reduce sum %parts [1] : tensor<2x6x4xf32> -> tensor<2x4xf32>
  graph.output "partial", %partial : tensor<2x4xf32>

  // A whole sum stays, and so does one along which the mean varies.
  // CHECK: graph.output "partial"
  // CHECK-NEXT: graph.reduce sum %{{.*}} [0] : tensor<12x4xf32>
  // CHECK-NEXT: graph.reduce sum %{{.*}} [2] : tensor<2x6x4xf32>
  %whole = graph.reduce sum %squares [0] : tensor<12x4xf32> -> tensor<4xf32>
  %across = graph.reduce sum %parts [2] : tensor<2x6x4xf32> -> tensor<2x6xf32>
}
