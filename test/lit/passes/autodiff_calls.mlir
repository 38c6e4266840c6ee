// RUN: dtc-opt %s --autodiff --simplify | FileCheck %s --implicit-check-not=graph.gradient

graph.state @w0 parameter trainable : tensor<4xf32>
graph.state @w1 parameter trainable : tensor<4xf32>

// The function gets a backward stage, which takes dy and gives dx. The update no longer takes the loss.
// CHECK:      %[[F:.*]] = graph.func
// CHECK-NEXT:   %[[H0:.*]], %[[X:.*]] = graph.enter
// CHECK-NEXT:   %[[W:.*]] = graph.read @w0
// CHECK-NEXT:   %[[Y:.*]] = graph.map mul(%[[X]], %[[W]])
// CHECK-NEXT:   %[[H1:.*]], %[[DY:.*]] = graph.suspend %[[H0]] (%[[Y]])
// CHECK-NEXT:   %[[DX:.*]] = graph.map mul(%[[DY]], %[[W]])
// CHECK-NEXT:   %[[DW:.*]] = graph.map mul(%[[DY]], %[[X]])
// CHECK-NEXT:   %[[H2:.*]] = graph.suspend %[[H1]] (%[[DX]])
// CHECK-NEXT:   graph.write @w0, %[[DW]]
// CHECK:      %[[A:.*]], %[[Y0:.*]] = graph.call %[[F]]
// CHECK:      %[[B:.*]], %{{.*}} = graph.call %[[F]] (%[[Y0]])
// CHECK:      %[[B1:.*]], %[[DY0:.*]] = graph.call %[[B]] (
// CHECK-NEXT: %[[A1:.*]], %{{.*}} = graph.call %[[A]] (%[[DY0]])
// CHECK-NEXT: graph.call %[[A1]] ()
// CHECK-NEXT: graph.call %[[B1]] ()
graph.program "train" batch 4 {
  %f = graph.func "Block" states [@w0] {
    %h0, %x = graph.enter : tensor<4xf32>
    %w = graph.read @w0 : tensor<4xf32>
    %y = graph.map mul(%x, %w) : tensor<4xf32>
    %h1, %loss = graph.suspend %h0 (%y) : (tensor<4xf32>) -> tensor<f32>
    %g = graph.gradient %loss wrt %w : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
    graph.write @w0, %g : tensor<4xf32>
    %h2 = graph.suspend %h1 () : () -> ()
  }
  %x = graph.input "x" : tensor<4xf32>
  %a, %y0 = graph.call %f (%x) states [@w0] : (tensor<4xf32>) -> tensor<4xf32>
  %b, %y1 = graph.call %f (%y0) states [@w1] : (tensor<4xf32>) -> tensor<4xf32>
  %loss = graph.reduce sum %y1 [0] : tensor<4xf32> -> tensor<f32>
  %endA = graph.call %a (%loss) : (tensor<f32>) -> ()
  %endB = graph.call %b (%loss) : (tensor<f32>) -> ()
}
