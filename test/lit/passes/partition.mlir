// RUN: dtc-opt %s --partition --simplify \
// RUN:   | FileCheck %s --implicit-check-not=dist.placement --implicit-check-not=dist.reshard

#rows = #dist.split<<"data" = 2>, dim 0, size 5, stride 1>
#columns = #dist.split<<"data" = 2>, dim 1, size 2, stride 2>
#maxima = #dist.pending<<"data" = 2>, max>

// CHECK: graph.state @w parameter : tensor<3xf32> {dist.splits = [#{{.*}}], dist.whole = tensor<5xf32>}
graph.state @w parameter : tensor<5xf32> {dist.placement = #rows}

graph.program "train" batch 5 {
  // CHECK: %[[X:.*]] = graph.input "x" {{.*}} : tensor<3x4xf32>
  %x = graph.input "x" {dist.placement = #rows} : tensor<5x4xf32>

  // Rank 1 has two real rows of three, and the padding must not win the maximum.
  // CHECK: graph.scalar "rank.data"
  // CHECK: %[[LOCAL:.*]] = graph.iota : tensor<3xi64>
  // CHECK: %[[MASKED:.*]] = graph.map select(%{{.*}}, %[[X]],
  // CHECK: %[[TERMS:.*]] = graph.reduce max %[[MASKED]] [0] : tensor<3x4xf32> -> tensor<4xf32>
  // CHECK: dist.collective all_reduce max <"data" = 2> (%[[TERMS]])
  %terms = graph.reduce max %x [0] {dist.placement = #maxima} : tensor<5x4xf32> -> tensor<4xf32>
  %top = dist.reshard %terms : tensor<4xf32> from #maxima to #dist.replicated
  graph.output "top", %top : tensor<4xf32>

  // A gather drops the padding.
  // CHECK: dist.collective all_gather {{.*}} -> tensor<2x3x4xf32>
  // CHECK: graph.slice {{.*}} : tensor<1x6x4xf32> -> tensor<1x5x4xf32>
  %whole = dist.reshard %x : tensor<5x4xf32> from #rows to #dist.replicated
  graph.output "whole", %whole : tensor<5x4xf32>

  // CHECK: dist.collective all_to_all {{.*}} -> tensor<2x3x2xf32>
  %turned = dist.reshard %x : tensor<5x4xf32> from #rows to #columns
  %back = dist.reshard %turned : tensor<5x4xf32> from #columns to #dist.replicated
  graph.output "back", %back : tensor<5x4xf32>

  // Positions are those in the whole tensor.
  // CHECK: %[[POSITIONS:.*]] = graph.map add(%[[LOCAL]],
  // CHECK: graph.map cast(%[[POSITIONS]])
  %positions = graph.iota {dist.placement = #rows} : tensor<5xi64>
  %new = graph.map cast(%positions) {dist.placement = #rows} : (tensor<5xi64>) -> tensor<5xf32>
  graph.write @w, %new : tensor<5xf32>
}
