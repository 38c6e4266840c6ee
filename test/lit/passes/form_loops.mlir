// RUN: dtc-opt %s --accumulate=micro-batches=2 --simplify | FileCheck %s --check-prefix=FLAT
// RUN: dtc-opt %s --accumulate=micro-batches=2 --simplify --form-loops | dtc-opt | FileCheck %s
// RUN: dtc-opt %s --accumulate=micro-batches=2 --simplify --form-loops --fuse-loops --schedule \
// RUN:   --assign-buffers | FileCheck %s --check-prefix=PLAN

graph.state @w parameter : tensor<3xf32>

// Five rows make micro-batches of three, of which the last has a filler row.
// FLAT: attributes {micro_batches = 2
// FLAT: graph.input "mask" : tensor<6xf32>
// FLAT: %[[COUNT:.*]] = graph.accumulate sum %{{.*}} : tensor<f32>
// FLAT: graph.broadcast %[[COUNT]]
// FLAT: graph.accumulate sum %{{.*}} : tensor<3xf32>

// The count comes first. What is made of the weight is made in each iteration, and not kept.
// CHECK: %[[COUNT:.*]] = graph.loop 2 {{.*}} carried 1 {{.*}} -> tensor<f32> {
// CHECK-NOT: graph.map exp
// CHECK: graph.loop 2 ({{.*}}%[[COUNT]]{{.*}}) carried 1 {{.*}} -> tensor<3xf32> {
// CHECK: graph.map exp
// CHECK: graph.yield

// The totals are added up in place.
// PLAN-COUNT-2: plan.repeat 2
// PLAN-NOT: plan.copy
graph.program "train" batch 5 {
  %mask = graph.input "mask" : tensor<5xf32>
  %count = graph.reduce sum %mask [0] : tensor<5xf32> -> tensor<f32>
  %counts = graph.broadcast %count [] : tensor<f32> -> tensor<5xf32>
  %share = graph.map div(%mask, %counts) : tensor<5xf32>
  %shares = graph.broadcast %share [0] : tensor<5xf32> -> tensor<5x3xf32>
  %w = graph.read @w : tensor<3xf32>
  %scale = graph.map exp(%w) : tensor<3xf32>
  %scales = graph.broadcast %scale [1] : tensor<3xf32> -> tensor<5x3xf32>
  %terms = graph.map mul(%shares, %scales) : tensor<5x3xf32>
  %total = graph.reduce sum %terms [0] : tensor<5x3xf32> -> tensor<3xf32>
  graph.output "total", %total : tensor<3xf32>
}
