// RUN: dtc-opt %s --split-input-file --verify-diagnostics --mask-rows \
// RUN:   | FileCheck %s --implicit-check-not=graph.count

// CHECK-LABEL: graph.program "evaluate"
// CHECK-NOT: mixes_rows
graph.program "evaluate" batch 4 {
  // CHECK: %[[X:.*]] = graph.input
  %x = graph.input "x" : tensor<4x3xf32>
  // A reduction within each row needs no mask.
  // CHECK-NEXT: graph.reduce sum %[[X]] [1]
  %sums = graph.reduce sum %x [1] : tensor<4x3xf32> -> tensor<4xf32>

  // Rows that were folded into another dimension are found there, and masked with -inf for a max.
  %flat = graph.reshape %x : tensor<4x3xf32> -> tensor<12xf32>
  // CHECK: graph.broadcast %{{.*}} [1] : tensor<4xi64> -> tensor<1x4x3xi64>
  // CHECK: graph.constant dense<0xFF800000>
  // CHECK: graph.scalar "rows"
  // CHECK: %[[MASKED:.*]] = graph.map select
  // CHECK: graph.reduce max %[[MASKED]]
  %top = graph.reduce max %flat [0] : tensor<12xf32> -> tensor<f32>

  // CHECK: %[[PER_ROW:.*]] = graph.constant dense<3.0
  // CHECK: graph.scalar "rows"
  // CHECK: graph.map mul(%[[PER_ROW]],
  %count = graph.count %flat [0] : tensor<12xf32> -> tensor<f32>
}

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x3xf32>
  // CHECK: graph.constant dense<1.200000e+01>
  %count = graph.count %x [0, 1] : tensor<4x3xf32> -> tensor<f32>
}

// -----

// A slice of the batch cannot be masked, so its place is left for the runtime to test.
// CHECK: graph.program {{.*}}mixes_rows = "{{.*}}:{{[0-9]+}}:11"
graph.program "evaluate" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %tail = graph.slice %x from [1] by [1] : tensor<4xf32> -> tensor<3xf32>
  graph.output "tail", %tail : tensor<3xf32>
}
