// RUN: dtc-opt %s --repeat-micro-batch | FileCheck %s

#update = #graph.origin<update>

graph.state @w parameter trainable : tensor<f32>
graph.state @seen buffer : tensor<f32>

graph.program "train" batch 4 attributes {micro_batches = 2 : i64} {
  // Each micro-batch reads the buffer that the one before it left.
  // CHECK: %[[SEEN:.*]] = graph.carried
  %seen = graph.read @seen : tensor<f32>
  %w = graph.read @w : tensor<f32>
  %x = graph.input "x" : tensor<4xf32>
  %mask = graph.input "mask" : tensor<4xf32>

  // The count of labels is that of the whole batch, so the quotients add up to the batch's loss.
  // CHECK: %[[OWN:.*]] = graph.reduce sum
  // CHECK-NEXT: %[[LABELS:.*]] = graph.accumulate sum %[[OWN]]
  %labels = graph.reduce sum %mask [0] : tensor<4xf32> -> tensor<f32>
  %ws = graph.broadcast %w [] : tensor<f32> -> tensor<4xf32>
  %errors = graph.map mul(%x, %ws) : tensor<4xf32>
  %sum = graph.reduce sum %errors [0] : tensor<4xf32> -> tensor<f32>
  // CHECK: graph.map div(%{{.*}}, %[[LABELS]])
  // CHECK-NEXT: %[[PART:.*]] = graph.map div(%{{.*}}, %[[LABELS]])
  %loss = graph.map div(%sum, %labels) : tensor<f32>
  // CHECK: %[[LOSS:.*]] = graph.accumulate sum %[[PART]]
  // CHECK-NEXT: graph.output "loss", %[[LOSS]]
  graph.output "loss", %loss : tensor<f32>

  // CHECK: %[[NEXT:.*]] = graph.map add(%[[SEEN]],
  // CHECK-NEXT: %[[LAST:.*]] = graph.carry %[[SEEN]], %[[NEXT]]
  // CHECK-NEXT: graph.write @seen, %[[LAST]]
  %more = graph.map add(%seen, %sum) : tensor<f32>
  graph.write @seen, %more : tensor<f32>

  // The update gets the sum of the gradients.
  // CHECK: %[[G:.*]] = graph.gradient %[[PART]]
  // CHECK-NEXT: %[[ALL:.*]] = graph.accumulate sum %[[G]]
  // CHECK-NEXT: graph.map sub(%{{.*}}, %[[ALL]])
  %g = graph.gradient %loss wrt %w : (tensor<f32>, tensor<f32>) -> tensor<f32>
  %next = graph.map sub(%w, %g) {graph.origin = #update} : tensor<f32>
  graph.write @w, %next {graph.origin = #update} : tensor<f32>
}
