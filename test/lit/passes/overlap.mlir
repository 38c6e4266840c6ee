// RUN: dtc-opt %s --overlap=allowance=128 | FileCheck %s --check-prefixes=CHECK,ROOM
// RUN: dtc-opt %s --overlap=allowance=0 | FileCheck %s --check-prefixes=CHECK,TIGHT

// Every temporary has 64 bytes, and a product holds three of them.
kernel.matmul @product f32 batch [] m 4 n 4 k 4 a [0, 4, 1] b [0, 4, 1] c [0, 4, 1]
graph.state @w parameter : tensor<8xf32>
graph.state @v parameter : tensor<8xf32>

// With room for a fourth, the second gather starts before the first product.
// CHECK-LABEL: graph.program "evaluate"
// CHECK: dist.collective all_gather
// ROOM-NEXT: dist.collective all_gather
// CHECK-NEXT: kernel.call
// TIGHT-NEXT: dist.collective all_gather
// CHECK-NEXT: kernel.call
graph.program "evaluate" batch 4 {
  %x = graph.input "x" : tensor<4x4xf32>
  %w = graph.read @w : tensor<8xf32>
  %v = graph.read @v : tensor<8xf32>
  %W = dist.collective all_gather <"data" = 2> (%w) : (tensor<8xf32>) -> tensor<2x8xf32>
  %h = kernel.call @product(%x, %W) extents [1] : (tensor<4x4xf32>, tensor<2x8xf32>) -> tensor<4x4xf32>
  %V = dist.collective all_gather <"data" = 2> (%v) : (tensor<8xf32>) -> tensor<2x8xf32>
  %y = kernel.call @product(%h, %V) extents [1] : (tensor<4x4xf32>, tensor<2x8xf32>) -> tensor<4x4xf32>
  graph.output "y", %y : tensor<4x4xf32>
}

// The source of a reduction is held past the next product, which would otherwise take its memory.
// CHECK-LABEL: graph.program "train"
// CHECK: %[[G:.*]] = kernel.call
// CHECK-NEXT: dist.collective reduce_scatter
// ROOM-NEXT: kernel.call
// ROOM-NEXT: transfer.hold %[[G]]
// TIGHT-NOT: transfer.hold
graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x4xf32>
  %g = kernel.call @product(%x, %x) extents [1] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<2x8xf32>
  %part = dist.collective reduce_scatter sum <"data" = 2> (%g) : (tensor<2x8xf32>) -> tensor<8xf32>
  %y = kernel.call @product(%x, %x) extents [1] : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  graph.write @w, %part : tensor<8xf32>
  graph.output "y", %y : tensor<4x4xf32>
}
