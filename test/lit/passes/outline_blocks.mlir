// RUN: dtc-opt %s --outline-blocks=least-calls=3 | FileCheck %s
// RUN: dtc-opt %s --outline-blocks=least-calls=4 | FileCheck %s --check-prefix=FLAT
// FLAT-NOT: graph.func

#b0 = #graph.scope<"blocks.0", "Block", 0>
#b1 = #graph.scope<"blocks.1", "Block", 0>
#b2 = #graph.scope<"blocks.2", "Block", 0>
#in0 = #graph.origin<forward, #graph.scope<"blocks.0.scale", "Scale", 0 in #b0>>
#in1 = #graph.origin<forward, #graph.scope<"blocks.1.scale", "Scale", 0 in #b1>>
#in2 = #graph.origin<forward, #graph.scope<"blocks.2.scale", "Scale", 0 in #b2>>
#update = #graph.origin<update>

graph.state @w0 parameter trainable : tensor<4xf32>
graph.state @w1 parameter trainable : tensor<4xf32>
graph.state @w2 parameter trainable : tensor<4xf32>

// Each block's first value comes from a number of its own, which becomes an input.
// CHECK-LABEL: graph.program "init"
// CHECK:       %[[F:.*]] = graph.func "Block" states [@w0]
// CHECK-NEXT:    %[[H:.*]], %[[NUMBER:.*]] = graph.enter
// CHECK-NEXT:    %[[FULL:.*]] = graph.broadcast %[[NUMBER]]
// CHECK-NEXT:    graph.write @w0, %[[FULL]]
// CHECK:       %[[ONE:.*]] = graph.constant dense<1.0
// CHECK:       graph.call %[[F]] (%[[ONE]]) states [@w0]
// CHECK:       %[[TWO:.*]] = graph.constant dense<2.0
// CHECK:       graph.call %[[F]] (%[[TWO]]) states [@w1]
// CHECK:       graph.write @w2
graph.program "init" batch 0 {
  %one = graph.constant dense<1.0> : tensor<f32>
  %ones = graph.broadcast %one [] : tensor<f32> -> tensor<4xf32>
  graph.write @w0, %ones : tensor<4xf32>
  %two = graph.constant dense<2.0> : tensor<f32>
  %twos = graph.broadcast %two [] : tensor<f32> -> tensor<4xf32>
  graph.write @w1, %twos : tensor<4xf32>
  %three = graph.constant dense<3.0> : tensor<f32>
  %threes = graph.broadcast %three [] : tensor<f32> -> tensor<4xf32>
  graph.write @w2, %threes : tensor<4xf32>
}

// The stages are the forward pass, a term of the norm, and the update that waits for the whole norm.
// CHECK-LABEL: graph.program "train"
// CHECK:       %[[F:.*]] = graph.func "Block" states [@w0]
// CHECK-NEXT:    %[[H0:.*]], %[[X:.*]] = graph.enter
// CHECK-NEXT:    %[[W:.*]] = graph.read @w0
// CHECK-NEXT:    %[[Y:.*]] = graph.map mul(%[[X]], %[[W]])
// CHECK-NEXT:    %[[H1:.*]], %[[LOSS:.*]] = graph.suspend %[[H0]] (%[[Y]])
// CHECK-NEXT:    %[[G:.*]] = graph.gradient %[[LOSS]] wrt %[[W]]
// CHECK-NEXT:    %[[TERM:.*]] = graph.reduce sum %[[G]]
// CHECK-NEXT:    %[[H2:.*]], %[[NORM:.*]] = graph.suspend %[[H1]] (%[[TERM]])
// CHECK-NEXT:    graph.broadcast %[[NORM]]
// CHECK-NEXT:    graph.map div(%[[G]],
// CHECK-NEXT:    graph.write @w0
// CHECK-NEXT:    graph.suspend %[[H2]] ()
// CHECK:       %[[A:.*]], %[[Y0:.*]] = graph.call %[[F]] (%{{.*}}) states [@w0]
// CHECK:       %[[B:.*]], %[[Y1:.*]] = graph.call %[[F]] (%[[Y0]]) states [@w1]
// The last block stays flat.
// CHECK:       graph.map mul(%[[Y1]],
// CHECK:       %{{.*}}, %[[TERM0:.*]] = graph.call %[[A]]
// CHECK:       %{{.*}}, %[[TERM1:.*]] = graph.call %[[B]]
// CHECK:       graph.map add(%[[TERM0]], %[[TERM1]])
graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  %w0 = graph.read @w0 : tensor<4xf32>
  %w1 = graph.read @w1 : tensor<4xf32>
  %w2 = graph.read @w2 : tensor<4xf32>
  %y0 = graph.map mul(%x, %w0) {graph.origin = #in0} : tensor<4xf32>
  %y1 = graph.map mul(%y0, %w1) {graph.origin = #in1} : tensor<4xf32>
  %y2 = graph.map mul(%y1, %w2) {graph.origin = #in2} : tensor<4xf32>
  %loss = graph.reduce sum %y2 [0] : tensor<4xf32> -> tensor<f32>
  %g:3 = graph.gradient %loss wrt %w0, %w1, %w2
      : (tensor<f32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>)
      -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>)
  %s0 = graph.reduce sum %g#0 [0] {graph.origin = #update} : tensor<4xf32> -> tensor<f32>
  %s1 = graph.reduce sum %g#1 [0] {graph.origin = #update} : tensor<4xf32> -> tensor<f32>
  %s2 = graph.reduce sum %g#2 [0] {graph.origin = #update} : tensor<4xf32> -> tensor<f32>
  %first = graph.map add(%s0, %s1) {graph.origin = #update} : tensor<f32>
  %norm = graph.map add(%first, %s2) {graph.origin = #update} : tensor<f32>
  %norms = graph.broadcast %norm [] {graph.origin = #update} : tensor<f32> -> tensor<4xf32>
  %n0 = graph.map div(%g#0, %norms) {graph.origin = #update} : tensor<4xf32>
  graph.write @w0, %n0 {graph.origin = #update} : tensor<4xf32>
  %n1 = graph.map div(%g#1, %norms) {graph.origin = #update} : tensor<4xf32>
  graph.write @w1, %n1 {graph.origin = #update} : tensor<4xf32>
  %n2 = graph.map div(%g#2, %norms) {graph.origin = #update} : tensor<4xf32>
  graph.write @w2, %n2 {graph.origin = #update} : tensor<4xf32>
}
