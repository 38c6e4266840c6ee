// RUN: dtc-opt %s --rotate-calls | FileCheck %s

graph.state @w0 parameter : tensor<4x8xf32>
graph.state @w1 parameter : tensor<4x8xf32>
graph.state @w2 parameter : tensor<4x8xf32>

// The barrier stands for a product. Each call ends with its successor's power, and so takes that
// block's weight. The caller computes the first power, and has the last call inlined.
// CHECK:      %[[F:.*]] = graph.func
// CHECK-NEXT:   %[[H:.*]], %[[IN:.*]]:3 = graph.enter
// CHECK-NEXT:   %[[T:.*]] = graph.barrier %[[IN]]#1
// CHECK-NEXT:   %[[Y:.*]] = graph.map add(%[[IN]]#0, %[[T]])
// CHECK-NEXT:   %[[P:.*]] = graph.map pow(%[[Y]], %[[IN]]#2)
// CHECK-NEXT:   graph.suspend %[[H]] (%[[Y]], %[[P]])
// CHECK:      %[[X:.*]] = graph.input
// CHECK-NEXT: %[[W0:.*]] = graph.read @w0
// CHECK-NEXT: %[[W1:.*]] = graph.read @w1
// CHECK-NEXT: %[[P0:.*]] = graph.map pow(%[[X]], %[[W0]])
// CHECK-NEXT: %{{.*}}, %[[A:.*]]:2 = graph.call %[[F]] (%[[X]], %[[P0]], %[[W1]]) states [@w0]
// CHECK-NEXT: %[[W2:.*]] = graph.read @w2
// CHECK-NEXT: %{{.*}}, %[[B:.*]]:2 = graph.call %[[F]] (%[[A]]#0, %[[A]]#1, %[[W2]]) states [@w1]
// CHECK:      %[[T2:.*]] = graph.barrier %[[B]]#1
// CHECK-NEXT: graph.map add(%[[B]]#0, %[[T2]])
// CHECK-NOT:  graph.call
graph.program "evaluate" batch 4 {
  %f = graph.func "Block" states [@w0] {
    %h0, %x = graph.enter : tensor<4x8xf32>
    %w = graph.read @w0 : tensor<4x8xf32>
    %p = graph.map pow(%x, %w) : tensor<4x8xf32>
    %t = graph.barrier %p tag 0 : tensor<4x8xf32>
    %y = graph.map add(%x, %t) : tensor<4x8xf32>
    %h1 = graph.suspend %h0 (%y) : (tensor<4x8xf32>) -> ()
  }
  %x = graph.input "x" : tensor<4x8xf32>
  %a, %y0 = graph.call %f (%x) states [@w0] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %b, %y1 = graph.call %f (%y0) states [@w1] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %c, %y2 = graph.call %f (%y1) states [@w2] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  graph.output "y", %y2 : tensor<4x8xf32>
}
