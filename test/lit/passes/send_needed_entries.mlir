// RUN: dtc-opt %s --propagate-placements='ranks=8 zero=0' --partition | FileCheck %s

#update = loc(fused<#graph.origin<update>>["optim.dt":1:1])

graph.state @roots optimizer : tensor<8x6xf32> {distributed, members = ["a", "b", "c", "d", "e", "f", "g", "h"]}
graph.state @few optimizer : tensor<3xi64>
graph.state @half optimizer : tensor<4xi64>
graph.state @three optimizer : tensor<3x6xf32>
graph.state @four optimizer : tensor<4x6xf32>

graph.program "train" batch 8 {
  %roots = graph.read @roots : tensor<8x6xf32> loc(#update)

  // Three entries of eight travel by themselves.
  // CHECK-DAG: dist.collective all_reduce sum {{.*}} -> tensor<3x6xf32>
  %few = graph.read @few : tensor<3xi64> loc(#update)
  %a = graph.distribute %roots : tensor<8x6xf32> loc(#update)
  %three = graph.gather %a[%few] batch 0 : (tensor<8x6xf32>, tensor<3xi64>) -> tensor<3x6xf32> loc(#update)
  graph.write @three, %three : tensor<3x6xf32> loc(#update)

  // With four, gathering all costs no more.
  // CHECK-DAG: dist.collective all_gather {{.*}} -> tensor<8x1x6xf32>
  %half = graph.read @half : tensor<4xi64> loc(#update)
  %b = graph.distribute %roots : tensor<8x6xf32> loc(#update)
  %four = graph.gather %b[%half] batch 0 : (tensor<8x6xf32>, tensor<4xi64>) -> tensor<4x6xf32> loc(#update)
  graph.write @four, %four : tensor<4x6xf32> loc(#update)
}
