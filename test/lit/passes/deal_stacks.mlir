// RUN: dtc-opt %s --propagate-placements='ranks=2 zero=0' --partition | FileCheck %s --implicit-check-not=dist.collective
// RUN: dtc-opt %s --propagate-placements='ranks=2 zero=3' --partition | FileCheck %s --implicit-check-not=dist.collective

#update = loc(fused<#graph.origin<update>>["optim.dt":1:1])

// Whatever the ZeRO stage, a rank keeps whole entries of a dealt stack, and all of any other.
// CHECK: graph.state @roots optimizer : tensor<2x6x4xf32>
graph.state @roots optimizer : tensor<4x6x4xf32> {distributed, members = ["a", "b", "c", ""]}
// CHECK: graph.state @factors optimizer : tensor<4x4x4xf32>
graph.state @factors optimizer : tensor<4x4x4xf32> {members = ["p", "q", "r", "s"]}

graph.program "train" batch 2 {
  %factors = graph.read @factors : tensor<4x4x4xf32> loc(#update)
  %own = graph.distribute %factors : tensor<4x4x4xf32> loc(#update)
  // CHECK: graph.decompose eigh {{.*}} : tensor<2x4x4xf32> -> tensor<2x6x4xf32>
  %roots = graph.decompose eigh %own : tensor<4x4x4xf32> -> tensor<4x6x4xf32> loc(#update)
  graph.write @roots, %roots : tensor<4x6x4xf32> loc(#update)
}
