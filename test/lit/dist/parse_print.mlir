// RUN: dtc-opt %s | dtc-opt | FileCheck %s

// CHECK-DAG: #split = #dist.split<<"data" = 2>, dim 0, size 7, stride 1>
// CHECK-DAG: #pending = #dist.pending<<"data" = 2>, max>
#rows = #dist.split<<"data" = 2>, dim 0, size 7, stride 1>
#terms = #dist.pending<<"data" = 2>, max>

// CHECK: module attributes {dist.mesh = [#dist.axis<"data" = 2>]}
module attributes {dist.mesh = [#dist.axis<"data" = 2>]} {
  graph.program "train" batch 7 {
    // CHECK: graph.input "x" {dist.placement = #split}
    %x = graph.input "x" {dist.placement = #rows} : tensor<7xf32>
    %top = graph.reduce max %x [0] {dist.placement = #terms} : tensor<7xf32> -> tensor<f32>
    // CHECK: dist.reshard %{{.*}} : tensor<f32> from #pending to #dist.replicated
    %whole = dist.reshard %top : tensor<f32> from #terms to #dist.replicated
    // CHECK: dist.collective all_gather <"data" = 2> (%{{.*}}) : (tensor<f32>) -> tensor<2xf32>
    %all = dist.collective all_gather <"data" = 2> (%whole) : (tensor<f32>) -> tensor<2xf32>
    // CHECK: dist.collective reduce_scatter sum <"data" = 2> (%{{.*}}) : (tensor<2xf32>) -> tensor<f32>
    %part = dist.collective reduce_scatter sum <"data" = 2> (%all) : (tensor<2xf32>) -> tensor<f32>
  }
}
