// RUN: dtc-opt %s --propagate-placements='ranks=2 zero=0 seeds=inputs,sums,zero' | FileCheck %s --check-prefixes=CHECK,ZERO0 --implicit-check-not=dist.reshard
// RUN: dtc-opt %s --propagate-placements='ranks=2 zero=1 seeds=inputs,sums,zero' | FileCheck %s --check-prefixes=CHECK,ZERO1 --implicit-check-not=dist.reshard
// RUN: dtc-opt %s --propagate-placements='ranks=2 zero=3 seeds=inputs,sums,zero' | FileCheck %s --check-prefixes=CHECK,ZERO3 --implicit-check-not=dist.reshard
// RUN: dtc-opt %s --propagate-placements='ranks=7 seeds=inputs' 2>&1 | FileCheck %s --check-prefix=IDLE
// RUN: not dtc-opt %s --propagate-placements='zero=4 seeds=inputs,sums,zero' 2>&1 | FileCheck %s --check-prefix=STAGE
// RUN: not dtc-opt %s --propagate-placements='seeds=rows' 2>&1 | FileCheck %s --check-prefix=SEED

// IDLE: warning: a batch of 6 leaves some of 7 ranks without rows of their own
// SEED: error: there is no seed 'rows'
// STAGE: error: needs at least one rank, and a ZeRO stage from 0 to 3

#backward = #graph.origin<backward>
#update = #graph.origin<update>

// The batch stays split where it is the minor part of [time * batch], so no activation travels.
// CHECK-DAG: #[[FOLDED:.*]] = #dist.split<<"data" = 2>, dim 0, size 2, stride 3>
// ZERO1-DAG: #[[SHARD:.*]] = #dist.split<<"data" = 2>, dim 0, size 2, stride 2>
// ZERO3-DAG: #[[SHARD:.*]] = #dist.split<<"data" = 2>, dim 0, size 2, stride 2>

// ZERO0: graph.state @w parameter trainable : tensor<4xf32>{{$}}
// ZERO1: graph.state @w parameter trainable : tensor<4xf32>{{$}}
// ZERO3: graph.state @w {{.*}} {dist.placement = #[[SHARD]]}
graph.state @w parameter trainable : tensor<4xf32>
// ZERO0: graph.state @m optimizer : tensor<4xf32>{{$}}
// ZERO1: graph.state @m {{.*}} {dist.placement = #[[SHARD]]}
graph.state @m optimizer : tensor<4xf32>

graph.program "train" batch 6 {
  // CHECK: %[[W:.*]] = graph.read @w
  %w = graph.read @w : tensor<4xf32>
  %m = graph.read @m : tensor<4xf32>
  %x = graph.input "x" : tensor<6x5x4xf32>
  %t = graph.transpose %x [1, 0, 2] : tensor<6x5x4xf32> -> tensor<5x6x4xf32>
  // CHECK: graph.reshape %{{.*}} {dist.placement = #[[FOLDED]]}
  %rows = graph.reshape %t : tensor<5x6x4xf32> -> tensor<30x4xf32>
  // ZERO3: dist.reshard %[[W]] : tensor<4xf32> from #[[SHARD]] to #dist.replicated
  // CHECK: graph.dot {{.*}} {dist.placement = #[[FOLDED]]}
  %y = graph.dot %rows, %w batch [] x [] contract [1] x [0] : (tensor<30x4xf32>, tensor<4xf32>) -> tensor<30xf32>

  // The backward pass gathers the parameter anew.
  // ZERO3: dist.reshard %[[W]] : tensor<4xf32> from #[[SHARD]] to #dist.replicated
  %outer = graph.dot %y, %w batch [] x [] contract [] x [] {graph.origin = #backward} : (tensor<30xf32>, tensor<4xf32>) -> tensor<30x4xf32>
  // The two terms of a tied weight's gradient are added before they travel.
  %g1 = graph.reduce sum %outer [0] {graph.origin = #backward} : tensor<30x4xf32> -> tensor<4xf32>
  %g2 = graph.reduce sum %rows [0] {graph.origin = #backward} : tensor<30x4xf32> -> tensor<4xf32>
  // CHECK: %[[G:.*]] = graph.map add({{.*}}) {dist.placement = #pending,
  // ZERO0-NEXT: dist.reshard %[[G]] : tensor<4xf32> from #pending to #dist.replicated
  // ZERO1-NEXT: dist.reshard %[[G]] : tensor<4xf32> from #pending to #[[SHARD]]
  // ZERO3-NEXT: dist.reshard %[[G]] : tensor<4xf32> from #pending to #[[SHARD]]
  %g = graph.map add(%g1, %g2) {graph.origin = #backward} : tensor<4xf32>

  %new_m = graph.map add(%m, %g) {graph.origin = #update} : tensor<4xf32>
  // ZERO1: dist.reshard %[[W]] : tensor<4xf32> from #dist.replicated to #[[SHARD]]
  // CHECK: %[[NEW:.*]] = graph.map sub
  // ZERO1: dist.reshard %[[NEW]] : tensor<4xf32> from #[[SHARD]] to #dist.replicated
  %new_w = graph.map sub(%w, %new_m) {graph.origin = #update} : tensor<4xf32>
  graph.write @m, %new_m {graph.origin = #update} : tensor<4xf32>
  graph.write @w, %new_w {graph.origin = #update} : tensor<4xf32>
}
