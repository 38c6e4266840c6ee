// RUN: dtc-opt %s --bucket-collectives=bucket-bytes=32 | FileCheck %s

graph.program "train" batch 4 {
  // CHECK: %[[X:.*]] = graph.input
  %x = graph.input "x" : tensor<4xf32>

  // The second joins the first before that is used, and takes its reshape along.
  // CHECK-NEXT: %[[SQUARE:.*]] = graph.reshape %[[X]]
  // CHECK-NEXT: %[[AB:.*]]:2 = dist.collective all_reduce sum <"data" = 2> (%[[X]], %[[SQUARE]])
  // CHECK-NEXT: %[[Y:.*]] = graph.map exp(%[[AB]]#0)
  %a = dist.collective all_reduce sum <"data" = 2> (%x) : (tensor<4xf32>) -> tensor<4xf32>
  %y = graph.map exp(%a) : tensor<4xf32>
  %square = graph.reshape %x : tensor<4xf32> -> tensor<2x2xf32>
  %b = dist.collective all_reduce sum <"data" = 2> (%square) : (tensor<2x2xf32>) -> tensor<2x2xf32>

  // That bucket is full. Of the rest, one needs another's result, and one is of another kind.
  // CHECK-NEXT: %[[C:.*]] = dist.collective all_reduce sum <"data" = 2> (%[[X]])
  // CHECK-NEXT: dist.collective all_reduce sum <"data" = 2> (%[[C]])
  // CHECK-NEXT: dist.collective all_reduce max <"data" = 2> (%[[Y]])
  %c = dist.collective all_reduce sum <"data" = 2> (%x) : (tensor<4xf32>) -> tensor<4xf32>
  %d = dist.collective all_reduce sum <"data" = 2> (%c) : (tensor<4xf32>) -> tensor<4xf32>
  %e = dist.collective all_reduce max <"data" = 2> (%y) : (tensor<4xf32>) -> tensor<4xf32>
}
