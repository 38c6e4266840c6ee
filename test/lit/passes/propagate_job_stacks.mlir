// RUN: dtc-opt %s --propagate-placements='ranks=2 zero=0 seeds=job-slices,zero,job-results' --partition | FileCheck %s --implicit-check-not=dist.collective
// RUN: dtc-opt %s --propagate-placements='ranks=2 zero=3 seeds=job-slices,zero,job-results' --partition | FileCheck %s --implicit-check-not=dist.collective

#update = #graph.origin<update>

// Whatever the ZeRO stage, a rank keeps whole entries of a distributed stack, and all of any other.
// CHECK: graph.state @roots optimizer : tensor<2x6x4xf32>
graph.state @roots optimizer : tensor<4x6x4xf32> {distributed, members = ["a", "b", "c", ""]}
// CHECK: graph.state @factors optimizer : tensor<4x4x4xf32>
graph.state @factors optimizer : tensor<4x4x4xf32> {members = ["p", "q", "r", "s"]}

graph.program "train" batch 2 {
  %factors = graph.read @factors {graph.origin = #update} : tensor<4x4x4xf32>
  %own = graph.distribute %factors {graph.origin = #update} : tensor<4x4x4xf32>
  // CHECK: graph.decompose eigh {{.*}} : tensor<2x4x4xf32> -> tensor<2x6x4xf32>
  %roots = graph.decompose eigh %own {graph.origin = #update} : tensor<4x4x4xf32> -> tensor<4x6x4xf32>
  graph.write @roots, %roots {graph.origin = #update} : tensor<4x6x4xf32>
}
