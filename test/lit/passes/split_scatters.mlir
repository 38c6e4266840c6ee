// RUN: dtc-opt %s --set-target=name=cuda --split-scatters | FileCheck %s

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 8 {
  %updates = graph.input "updates" : tensor<8x512x16xf32>
  %indices = graph.input "indices" : tensor<8x512xi64>

  // 4,096 entries make 64 segments of 64. Each is summed by itself, and then they are added up.
  // CHECK: %[[LEADERS:.*]] = graph.reduce min %{{.*}} [2] : tensor<64x64x64xi64> -> tensor<64x64xi64>
  // CHECK: %[[SUMS:.*]] = graph.scatter %{{.*}} at %[[LEADERS]] batch 1 {{.*}} -> tensor<64x64x16xf32>
  // CHECK-NEXT: graph.scatter %[[SUMS]] at %{{.*}} batch 0 {{.*}} -> tensor<1000x16xf32>
  %words = graph.scatter %updates at %indices batch 0 : (tensor<8x512x16xf32>, tensor<8x512xi64>) -> tensor<1000x16xf32>

  // Each segment of 32 has its own copy of a table of two rows.
  // CHECK: %[[TABLES:.*]] = graph.scatter {{.*}} batch 1 {{.*}} -> tensor<128x2x16xf32>
  // CHECK-NEXT: graph.reduce sum %[[TABLES]] [0]
  %types = graph.scatter %updates at %indices batch 0 : (tensor<8x512x16xf32>, tensor<8x512xi64>) -> tensor<2x16xf32>

  // Distinct indices have nothing to wait for, and few have little.
  // CHECK-NEXT: graph.scatter {{.*}} {distinct} {{.*}} -> tensor<4096x16xf32>
  %places = graph.scatter %updates at %indices batch 0 {distinct} : (tensor<8x512x16xf32>, tensor<8x512xi64>) -> tensor<4096x16xf32>
  %few = graph.input "few" : tensor<8xi64>
  // CHECK-NEXT: graph.input
  // CHECK-NEXT: graph.scatter {{.*}} -> tensor<2x512x16xf32>
  %short = graph.scatter %updates at %few batch 0 : (tensor<8x512x16xf32>, tensor<8xi64>) -> tensor<2x512x16xf32>
}
