// RUN: dtc-opt %s --lower-conditional-writes | FileCheck %s --implicit-check-not=" if %"

graph.state @w parameter : tensor<f32>
graph.state @root optimizer : tensor<f32>
graph.state @seen optimizer : tensor<f32>
graph.state @stack optimizer : tensor<2xf32> {members = ["a", "b"]}
graph.state @ok buffer : tensor<i1>
graph.state @due buffer : tensor<i1>

// The select belongs to the update, whichever phase computed the value.
// CHECK-LABEL: graph.program "plain"
// CHECK: %[[OK:.*]] = graph.read @ok
// CHECK: %[[NEW:.*]] = graph.constant
// CHECK: %[[OLD:.*]] = graph.read @w
// CHECK: %[[KEPT:.*]] = graph.map select(%[[OK]], %[[NEW]], %[[OLD]]) {graph.origin = #update}
// CHECK: graph.write @w, %[[KEPT]]
graph.program "plain" kind train batch 0 {
  %ok = graph.read @ok : tensor<i1>
  %new = graph.constant dense<1.0> : tensor<f32>
  graph.write @w, %new if %ok : tensor<f32>
}

// The select goes inside the when, whose other user is skipped under the same predicate.
// CHECK-LABEL: graph.program "refresh"
// CHECK: %[[OLD:.*]] = graph.read @root
// CHECK: %[[NEW:.*]] = graph.map sqrt
// CHECK: %[[KEPT:.*]] = graph.map select(%{{.*}}, %[[NEW]], %[[OLD]])
// CHECK: %[[NEXT:.*]] = graph.when %{{.*}}, %[[KEPT]], %[[OLD]]
// CHECK: graph.map neg(%[[NEXT]])
// CHECK: graph.write @root, %[[NEXT]]
graph.program "refresh" kind train batch 0 {
  %ok = graph.read @ok : tensor<i1>
  %due = graph.read @due : tensor<i1>
  %old = graph.read @root : tensor<f32>
  %new = graph.map sqrt(%old) : tensor<f32>
  %next = graph.when %due, %new, %old : tensor<f32>
  %step = graph.map neg(%next) : tensor<f32>
  graph.write @root, %next if %ok : tensor<f32>
  graph.write @w, %step if %ok : tensor<f32>
}

// Here the other user is written in any case, and so must not see the select.
// CHECK-LABEL: graph.program "needed"
// CHECK: %[[NEXT:.*]] = graph.when
// CHECK: graph.write @seen, %[[NEXT]]
// CHECK: %[[KEPT:.*]] = graph.map select(%{{.*}}, %[[NEXT]], %{{.*}})
// CHECK: graph.write @root, %[[KEPT]]
graph.program "needed" kind train batch 0 {
  %ok = graph.read @ok : tensor<i1>
  %due = graph.read @due : tensor<i1>
  %old = graph.read @root : tensor<f32>
  %new = graph.map sqrt(%old) : tensor<f32>
  %next = graph.when %due, %new, %old : tensor<f32>
  graph.write @seen, %next : tensor<f32>
  graph.write @root, %next if %ok : tensor<f32>
}

// The users of a stack's new value take the selected one, so that it exists only once.
// CHECK-LABEL: graph.program "stack"
// CHECK: %[[KEPT:.*]] = graph.map select
// CHECK: graph.reduce sum %[[KEPT]]
// CHECK: graph.write @stack, %[[KEPT]]
graph.program "stack" kind train batch 0 {
  %ok = graph.read @ok : tensor<i1>
  %old = graph.read @stack : tensor<2xf32>
  %new = graph.map sqrt(%old) : tensor<2xf32>
  %step = graph.reduce sum %new [0] : tensor<2xf32> -> tensor<f32>
  graph.write @stack, %new if %ok : tensor<2xf32>
  graph.write @w, %step if %ok : tensor<f32>
}
