// RUN: dtc-opt %s --propagate-placements='ranks=8 zero=0 seeds=job-slices,zero,job-results' --partition | FileCheck %s

#update = #graph.origin<update>

graph.state @roots optimizer : tensor<8x6xf32> {distributed, members = ["a", "b", "c", "d", "e", "f", "g", "h"]}
graph.state @few optimizer : tensor<3xi64>
graph.state @half optimizer : tensor<4xi64>
graph.state @three optimizer : tensor<3x6xf32>
graph.state @four optimizer : tensor<4x6xf32>

graph.program "train" batch 8 {
  %roots = graph.read @roots {graph.origin = #update} : tensor<8x6xf32>

  // Three entries of eight travel by themselves.
  // CHECK-DAG: dist.collective all_reduce sum {{.*}} -> tensor<3x6xf32>
  %few = graph.read @few {graph.origin = #update} : tensor<3xi64>
  %a = graph.distribute %roots {graph.origin = #update} : tensor<8x6xf32>
  %three = graph.gather %a[%few] batch 0 {graph.origin = #update} : (tensor<8x6xf32>, tensor<3xi64>) -> tensor<3x6xf32>
  graph.write @three, %three {graph.origin = #update} : tensor<3x6xf32>

  // With four, gathering all costs no more.
  // CHECK-DAG: dist.collective all_gather {{.*}} -> tensor<8x1x6xf32>
  %half = graph.read @half {graph.origin = #update} : tensor<4xi64>
  %b = graph.distribute %roots {graph.origin = #update} : tensor<8x6xf32>
  %four = graph.gather %b[%half] batch 0 {graph.origin = #update} : (tensor<8x6xf32>, tensor<4xi64>) -> tensor<4x6xf32>
  graph.write @four, %four {graph.origin = #update} : tensor<4x6xf32>
}
