// RUN: dtc-opt %s --simplify | FileCheck %s

// CHECK-DAG: #[[FIRST:scope.*]] = #graph.scope<"first"
// CHECK-DAG: #[[SECOND:scope.*]] = #graph.scope<"second"
// CHECK-DAG: #[[FORWARD:forward.*]] = #graph.origin<forward, #[[FIRST]]>
// CHECK-DAG: #[[BACKWARD:backward.*]] = #graph.origin<backward, #[[SECOND]]>
#outside = #graph.origin<forward>
#forward = #graph.origin<forward, #graph.scope<"first", "Linear", 0>>
#backward = #graph.origin<backward, #graph.scope<"second", "Linear", 0>>

// The program has an origin, so the result verifies only if every new op has one too.
graph.program "train" batch 0 attributes {graph.origin = #outside} {
  %x = graph.scalar "x" {graph.origin = #outside} : tensor<f64>

  // Equal ops merge across phases and modules, and the first keeps its origin.
  // CHECK: %[[Y:.*]] = graph.map exp(%{{.*}}) {graph.origin = #[[FORWARD]]}
  // CHECK-NOT: graph.map exp
  %y = graph.map exp(%x) {graph.origin = #forward} : tensor<f64>
  %again = graph.map exp(%x) {graph.origin = #backward} : tensor<f64>

  // What a rewrite makes has the origin of the op that it replaces.
  // CHECK: %[[SQUARE:.*]] = graph.map mul(%[[Y]], %[[Y]]) {graph.origin = #[[BACKWARD]]}
  %two = graph.constant {graph.origin = #forward} dense<2.0> : tensor<f64>
  %square = graph.map pow(%again, %two) {graph.origin = #backward} : tensor<f64>
  // CHECK: graph.output "y", %[[Y]]
  graph.output "y", %y {graph.origin = #outside} : tensor<f64>
  graph.output "square", %square {graph.origin = #outside} : tensor<f64>

  // A random key is folded into no other number, and only equal keys merge.
  // CHECK: %[[SEVEN:.*]] = graph.key 7
  // CHECK: %[[EIGHT:.*]] = graph.key 8
  // CHECK: %[[SUM:.*]] = graph.map add(%[[SEVEN]], %[[EIGHT]])
  // CHECK: graph.map add(%[[SUM]], %[[SEVEN]])
  %a = graph.key 7 {graph.origin = #outside}
  %b = graph.key 8 {graph.origin = #outside}
  %c = graph.key 7 {graph.origin = #outside}
  %ab = graph.map add(%a, %b) {graph.origin = #outside} : tensor<i64>
  %abc = graph.map add(%ab, %c) {graph.origin = #outside} : tensor<i64>
  graph.status %abc "" input "" {graph.origin = #outside} : tensor<i64>
}
