// RUN: dtc-opt %s --assign-owners='ranks=2' | FileCheck %s --check-prefixes=CHECK,TWO --implicit-check-not=dist.
// RUN: dtc-opt %s --assign-owners | FileCheck %s --check-prefixes=CHECK,ONE --implicit-check-not=distribute

#large = #dist.jobs<group 0, cost 64, fraction 0.0>
#small = #dist.jobs<group 1, cost 8, fraction 0.0>
#everywhere = #dist.jobs<group 1, cost 8, fraction 1.0>

// Rank 0 gets two of the three large jobs, so rank 1 gets the small one.
// TWO: graph.state @large optimizer : tensor<4x4xf32> {distributed, members = ["a", "c", "b", ""]}
// ONE: graph.state @large optimizer : tensor<3x4xf32> {members = ["a", "b", "c"]}
graph.state @large optimizer : tensor<4x4xf32> {dist.jobs = #large, members = ["a", "b", "c", ""]}
// TWO: graph.state @small optimizer : tensor<2x2xf32> {distributed, members = ["", "d"]}
// ONE: graph.state @small optimizer : tensor<1x2xf32> {members = ["d"]}
graph.state @small optimizer : tensor<2x2xf32> {dist.jobs = #small, members = ["d", ""]}
// CHECK: graph.state @shared optimizer : tensor<1x2xf32> {members = ["e"]}
graph.state @shared optimizer : tensor<2x2xf32> {dist.jobs = #everywhere, members = ["e", ""]}

graph.program "train" batch 3 {
  // TWO: %[[ORDER:.*]] = graph.constant dense<[0, 2, 1, 3]>
  // TWO: %[[SLOTS:.*]] = graph.gather %{{.*}}[%[[ORDER]]]
  // TWO: graph.distribute %[[SLOTS]] : tensor<4x4xf32>
  %x = graph.input "x" : tensor<3x4xf32>
  %stack = dist.stack %x of #large : (tensor<3x4xf32>) -> tensor<4x4xf32>

  // A constant with an element for each job is put in the same order.
  // TWO: graph.constant dense<[1.0{{.*}}, 3.0{{.*}}, 2.0{{.*}}, 0.0{{.*}}]>
  // ONE: graph.constant dense<[1.0{{.*}}, 2.0{{.*}}, 3.0{{[^,]*}}]>
  %scale = graph.constant dense<[1.0, 2.0, 3.0, 0.0]> : tensor<4xf32>
  %scales = graph.broadcast %scale [0] : tensor<4xf32> -> tensor<4x4xf32>
  // ONE: graph.map mul({{.*}}) : tensor<3x4xf32>
  %scaled = graph.map mul(%stack, %scales) : tensor<4x4xf32>
  graph.write @large, %scaled : tensor<4x4xf32>

  // Job 1 is found in its slot.
  // TWO: graph.constant dense<[2, -1]>
  // ONE: graph.constant dense<[1, -1]>
  // CHECK: graph.gather {{.*}} -> tensor<1x4xf32>
  %b = dist.unstack %scaled from 1 of #large : tensor<4x4xf32> -> tensor<1x4xf32>
  graph.output "b", %b : tensor<1x4xf32>

  // A running sum mixes the entries, so it gets them in the imported order.
  // TWO: graph.constant dense<[0, 2, 1, 3]>
  // ONE: graph.constant dense<[0, 1, 2, -1]>
  // CHECK: graph.cumsum %{{.*}} dim 0 : tensor<4x4xf32>
  %sums = graph.cumsum %scaled dim 0 : tensor<4x4xf32>
  graph.output "sums", %sums : tensor<4x4xf32>

  // On one rank the two small stacks lie alike, and nothing moves between them.
  // ONE: %[[SMALL:.*]] = graph.read @small
  // ONE-NEXT: graph.write @shared, %[[SMALL]]
  // TWO: graph.read @small
  // TWO: %[[MOVED:.*]] = graph.gather
  // TWO-NEXT: graph.write @shared, %[[MOVED]]
  %small = graph.read @small : tensor<2x2xf32>
  %d = dist.unstack %small from 0 of #small : tensor<2x2xf32> -> tensor<1x2xf32>
  %moved = dist.stack %d of #everywhere : (tensor<1x2xf32>) -> tensor<2x2xf32>
  graph.write @shared, %moved : tensor<2x2xf32>

  // TWO: graph.constant dense<2> : tensor<i64>
  // ONE: graph.constant dense<1> : tensor<i64>
  %ranks = graph.scalar "ranks" : tensor<i64>
  %number = graph.map cast(%ranks) : (tensor<i64>) -> tensor<f32>
  graph.output "ranks", %number : tensor<f32>
}
