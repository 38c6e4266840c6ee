// RUN: dtc-opt %s --split-input-file --thin-scatters | FileCheck %s
// RUN: dtc-opt %s --split-input-file --thin-scatters=compacts=false | FileCheck %s --check-prefix=DENSE

// Eight entries fill at most eight rows, and a ninth holds the zeros.
// CHECK-LABEL: graph.program
// CHECK: %[[SLOTS:.*]] = graph.barrier {{.*}} tensor<4096xi64>
// CHECK: %[[OWN:.*]] = graph.gather %[[SLOTS]][%{{.*}}] {{.*}} -> tensor<8xi64>
// CHECK: %[[TABLE:.*]] = graph.scatter %{{.*}} at %[[OWN]] {{.*}} -> tensor<9x16xf32>
// CHECK: %[[G:.*]] = graph.gather %[[TABLE]][%[[SLOTS]]]
// CHECK: graph.map mul(%[[G]], %[[G]])
// DENSE-NOT: tensor<9x16xf32>
graph.program "train" batch 8 {
  %indices = graph.input "indices" : tensor<8xi64>
  %updates = graph.input "updates" : tensor<8x16xf32>
  %g = graph.scatter %updates at %indices batch 0
      : (tensor<8x16xf32>, tensor<8xi64>) -> tensor<4096x16xf32>
  %squares = graph.map mul(%g, %g) : tensor<4096x16xf32>
  graph.output "squares", %squares : tensor<4096x16xf32>
}

// -----

// With an entry for every second row, the scatter is not thin.
// CHECK-LABEL: graph.program
// CHECK-NOT: graph.gather
graph.program "train" batch 2048 {
  %indices = graph.input "indices" : tensor<2048xi64>
  %updates = graph.input "updates" : tensor<2048x16xf32>
  %g = graph.scatter %updates at %indices batch 0
      : (tensor<2048x16xf32>, tensor<2048xi64>) -> tensor<4096x16xf32>
  %squares = graph.map mul(%g, %g) : tensor<4096x16xf32>
  graph.output "squares", %squares : tensor<4096x16xf32>
}

// -----

// The ranks exchange their 8 entries each, and not 4,096 rows.
// CHECK-LABEL: graph.program
// CHECK: %[[UPDATES:.*]] = dist.collective all_gather {{.*}} -> tensor<2x8x16xf32>
// CHECK: %[[INDICES:.*]] = dist.collective all_gather {{.*}} -> tensor<2x8xi64>
// CHECK: %[[G:.*]] = graph.scatter %[[UPDATES]] at %[[INDICES]]
// CHECK-NEXT: graph.output "g", %[[G]]
graph.program "train" batch 8 {
  %indices = graph.input "indices" : tensor<8xi64>
  %updates = graph.input "updates" : tensor<8x16xf32>
  %g = graph.scatter %updates at %indices batch 0
      : (tensor<8x16xf32>, tensor<8xi64>) -> tensor<4096x16xf32>
  %sum = dist.collective all_reduce sum <"data" = 2> (%g) : (tensor<4096x16xf32>) -> tensor<4096x16xf32>
  graph.output "g", %sum : tensor<4096x16xf32>
}
