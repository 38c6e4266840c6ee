// RUN: dtc-opt %s --split-input-file --lower-conditional-writes --form-branches | FileCheck %s
// RUN: dtc-opt %s --split-input-file --lower-conditional-writes --form-branches \
// RUN:   --fuse-loops --schedule --assign-buffers | FileCheck %s --check-prefix=PLAN

#update = #graph.origin<update>
graph.state @a optimizer : tensor<4xf32>
graph.state @b optimizer : tensor<4xf32>
graph.state @due buffer : tensor<i1>
graph.state @held buffer : tensor<i1>

// Both states are refreshed in one branch, which takes the collective and the select of the write.
// CHECK-LABEL: graph.program "refresh"
// CHECK: %[[NEW:.*]]:2 = graph.if %{{.*}} carried 2
// CHECK: dist.collective all_reduce
// CHECK: graph.map select
// CHECK: graph.yield
// CHECK-NOT: graph.if
// CHECK-DAG: graph.write @a, %[[NEW]]#
// CHECK-DAG: graph.write @b, %[[NEW]]#

// A step that does not refresh does nothing.
// PLAN-LABEL: plan.program "refresh"
// PLAN-NOT: {{plan.launch|plan.copy|plan.collective}}
// PLAN: plan.if
// PLAN-NOT: plan.copy
// PLAN: {{^ *[}]$}}
// PLAN-NOT: {{plan.launch|plan.copy|plan.collective}}
graph.program "refresh" kind train batch 4 {
  %due = graph.read @due : tensor<i1>
  %held = graph.read @held : tensor<i1>
  %x = graph.input "x" : tensor<4xf32>
  %a = graph.read @a : tensor<4xf32>
  %b = graph.read @b : tensor<4xf32>
  %sum = dist.collective all_reduce sum <"data" = 2> (%x) {graph.origin = #update} : (tensor<4xf32>) -> tensor<4xf32>
  %more = graph.map add(%a, %sum) {graph.origin = #update} : tensor<4xf32>
  %next_a = graph.when %due, %more, %a {graph.origin = #update} : tensor<4xf32>
  graph.write @a, %next_a if %held : tensor<4xf32>
  %root = graph.map sqrt(%sum) {graph.origin = #update} : tensor<4xf32>
  %next_b = graph.when %due, %root, %b {graph.origin = #update} : tensor<4xf32>
  graph.write @b, %next_b if %held : tensor<4xf32>
}

// -----

// Only one rank takes the root, but all take part in the collective.
// CHECK-LABEL: graph.program "owned"
// CHECK: dist.collective all_reduce
// CHECK-NEXT: graph.if
// CHECK: graph.map sqrt
// PLAN-LABEL: plan.program "owned"
module attributes {dist.mesh = [#dist.axis<"data" = 2>]} {
  graph.program "owned" kind train batch 4 {
    %rank = graph.scalar "rank.data" : tensor<i64>
    %zero = graph.constant dense<0> : tensor<i64>
    %owns = graph.map eq(%rank, %zero) : (tensor<i64>, tensor<i64>) -> tensor<i1>
    %x = graph.input "x" : tensor<4xf32>
    %sum = dist.collective all_reduce sum <"data" = 2> (%x) : (tensor<4xf32>) -> tensor<4xf32>
    %root = graph.map sqrt(%sum) : tensor<4xf32>
    %y = graph.when %owns, %root, %x : tensor<4xf32>
    graph.output "y", %y : tensor<4xf32>
  }
}

// -----

#backward = #graph.origin<backward>
#update = #graph.origin<update>
graph.state @factor optimizer : tensor<f32>
graph.state @due buffer : tensor<i1>

// What the backward pass observes stays there, and reaches the update with no zeros in its place.
// CHECK-LABEL: graph.program "observed"
// CHECK: %[[SEEN:.*]] = graph.if %{{.*}} carried 0
// CHECK: graph.reduce sum
// CHECK: graph.map exp
// CHECK: graph.if %{{.*}} (%{{.*}}, %[[SEEN]]) carried 1

// The host waits once.
// PLAN-LABEL: plan.program "observed"
// PLAN: plan.if %[[DUE:.*]] : memref<i1> attributes {graph.origin = #backward} {
// PLAN: plan.if %[[DUE]] : memref<i1> attributes {graph.origin = #update, unchanged} {
graph.program "observed" kind train batch 4 {
  %due = graph.read @due : tensor<i1>
  %x = graph.input "x" : tensor<4xf32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %sum = graph.reduce sum %x [0] {graph.origin = #backward} : tensor<4xf32> -> tensor<f32>
  %seen = graph.when %due, %sum, %zero {graph.origin = #backward} : tensor<f32>
  %rest = graph.map exp(%x) {graph.origin = #backward} : tensor<4xf32>
  graph.output "rest", %rest : tensor<4xf32>
  %old = graph.read @factor : tensor<f32>
  %more = graph.map add(%old, %seen) {graph.origin = #update} : tensor<f32>
  %new = graph.when %due, %more, %old {graph.origin = #update} : tensor<f32>
  graph.write @factor, %new : tensor<f32>
}

// -----

graph.state @due buffer : tensor<i1>

// CHECK-LABEL: graph.program "scalars"
// CHECK-NOT: graph.if
// CHECK: graph.map select
graph.program "scalars" kind train batch 0 {
  %due = graph.read @due : tensor<i1>
  %rate = graph.scalar "optimizer.lr" : tensor<f64>
  %twice = graph.map add(%rate, %rate) : tensor<f64>
  %chosen = graph.when %due, %twice, %rate : tensor<f64>
  graph.output "lr", %chosen : tensor<f64>
}
