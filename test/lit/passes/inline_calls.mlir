// RUN: dtc-opt %s --inline-calls | FileCheck %s --implicit-check-not=graph.call

#b0 = #graph.scope<"blocks.0", "Block", 0>
#b1 = #graph.scope<"blocks.1", "Block", 0>
#inner = #graph.origin<forward, #graph.scope<"blocks.0.scale", "Scale", 0 in #b0>>

graph.state @w0 parameter : tensor<4xf32>
graph.state @w1 parameter : tensor<4xf32>

// The copies name their own block's module and state. Both blocks take the exponential of one mask.
// CHECK:       #graph.scope<"blocks.1.scale", "Scale", 0 in
// CHECK-LABEL: graph.program "train"
// CHECK-NEXT:  %[[X:.*]] = graph.input "x"
// CHECK-NEXT:  %[[MASK:.*]] = graph.input "mask"
// CHECK-NEXT:  %[[W1:.*]] = graph.read @w1
// CHECK-NEXT:  %[[W0:.*]] = graph.read @w0
// CHECK-NEXT:  %[[E:.*]] = graph.map exp(%[[MASK]])
// CHECK-NEXT:  %[[Y0:.*]] = graph.map mul(%[[X]], %[[E]])
// CHECK-NEXT:  %[[Y1:.*]] = graph.map mul(%[[Y0]], %[[E]])
// CHECK-NEXT:  %[[N1:.*]] = graph.map sub(%[[W1]], %[[Y1]])
// CHECK-NEXT:  graph.write @w1, %[[N1]]
// CHECK-NEXT:  %[[N0:.*]] = graph.map sub(%[[W0]], %[[Y0]])
// CHECK-NEXT:  graph.write @w0, %[[N0]]
graph.program "train" batch 4 {
  %f = graph.func "Block" states [@w0] attributes {graph.origin = #graph.origin<forward, #b0>} {
    %h0, %x, %mask = graph.enter : tensor<4xf32>, tensor<4xf32>
    %e = graph.map exp(%mask) : tensor<4xf32>
    %y = graph.map mul(%x, %e) {graph.origin = #inner} : tensor<4xf32>
    %h1 = graph.suspend %h0 (%y) : (tensor<4xf32>) -> ()
    %w = graph.read @w0 : tensor<4xf32>
    %new = graph.map sub(%w, %y) : tensor<4xf32>
    graph.write @w0, %new : tensor<4xf32>
    %h2 = graph.suspend %h1 () : () -> ()
  }
  %x = graph.input "x" : tensor<4xf32>
  %mask = graph.input "mask" : tensor<4xf32>
  %a, %y0 = graph.call %f (%x, %mask) states [@w0] {graph.origin = #graph.origin<forward, #b0>}
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %b, %y1 = graph.call %f (%y0, %mask) states [@w1] {graph.origin = #graph.origin<forward, #b1>}
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %endB = graph.call %b () : () -> ()
  %endA = graph.call %a () : () -> ()
}
