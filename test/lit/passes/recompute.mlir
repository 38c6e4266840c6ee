// RUN: dtc-opt %s --recompute=modules=Block --simplify | FileCheck %s
// RUN: dtc-opt %s --recompute='modules=blocks.*' --simplify | FileCheck %s
// RUN: dtc-opt %s --recompute=all --simplify | FileCheck %s
// RUN: dtc-opt %s --recompute=modules=Tanh 2>&1 | FileCheck %s --check-prefix=NOTHING

#block = #graph.scope<"blocks.0", "Block", 0>
#in_block = #graph.origin<forward, #block>
#in_tanh = #graph.origin<forward, #graph.scope<"blocks.0.act", "Tanh", 0 in #block>>
#backward = #graph.origin<backward, #block>

// NOTHING: warning: recomputation saves nothing
// NOTHING-NOT: graph.barrier
graph.program "train" batch 4 {
  // CHECK: %[[X:.*]] = graph.input
  %x = graph.input "x" : tensor<4xf32>
  %a = graph.map exp(%x) {graph.origin = #in_block} : tensor<4xf32>
  %b = graph.map sin(%a) {graph.origin = #in_block} : tensor<4xf32>
  // CHECK: %[[Y:.*]] = graph.map tanh
  %y = graph.map tanh(%b) {graph.origin = #in_tanh} : tensor<4xf32>
  graph.output "y", %y : tensor<4xf32>

  // What leaves the block is kept. The rest is made again, once, just before its first use.
  // CHECK: %[[KEPT:.*]] = graph.barrier %[[X]]
  // CHECK-NEXT: %[[A:.*]] = graph.map exp(%[[KEPT]])
  // CHECK-NEXT: %[[G:.*]] = graph.map mul(%[[Y]], %[[A]])
  // CHECK-NEXT: %[[B:.*]] = graph.map sin(%[[A]])
  // CHECK-NEXT: graph.map mul(%[[G]], %[[B]])
  %g = graph.map mul(%y, %a) {graph.origin = #backward} : tensor<4xf32>
  %h = graph.map mul(%g, %b) {graph.origin = #backward} : tensor<4xf32>
  graph.output "h", %h : tensor<4xf32>
}
