// RUN: dtc-opt %s --propagate-placements='axis=tensor ranks=2 input-dim=-1 seeds=layers,zero,sequence' \
// RUN:   | FileCheck %s --implicit-check-not=dist.reshard

// CHECK-DAG: #[[ROWS:.*]] = #dist.split<<"tensor" = 2, input_dim -1>, dim 0, size 2, stride 8>
// CHECK-DAG: #[[COLUMNS:.*]] = #dist.split<<"tensor" = 2, input_dim -1>, dim 1, size 2, stride 8>
// CHECK-DAG: #[[WORDS:.*]] = #dist.split<<"tensor" = 2, input_dim -1>, dim 0, size 9, stride 1>
// CHECK-DAG: #[[HIDDEN:.*]] = #dist.split<<"tensor" = 2, input_dim -1>, dim 2, size 2, stride 8>
// CHECK-DAG: #[[SEQUENCE:.*]] = #dist.split<<"tensor" = 2, input_dim -1>, dim 1, size 2, stride 3>

// CHECK: graph.state @words {{.*}} {dist.placement = #[[WORDS]]}
graph.state @words parameter : tensor<9x4xf32>
// CHECK: graph.state @up {{.*}} {dist.placement = #[[ROWS]]}
graph.state @up parameter : tensor<16x4xf32>
// CHECK: graph.state @down {{.*}} {dist.placement = #[[COLUMNS]]}
graph.state @down parameter : tensor<4x16xf32>

graph.program "train" batch 2 {
  %words = graph.read @words : tensor<9x4xf32>
  %up = graph.read @up : tensor<16x4xf32>
  %down = graph.read @down : tensor<4x16xf32>
  %tokens = graph.input "tokens" : tensor<2x6xi64>

  // Each rank finds some of the words. The sum is scattered along the sequence, not the batch.
  // CHECK: %[[FOUND:.*]] = graph.gather {{.*}} {dist.placement = #pending}
  // CHECK-NEXT: dist.reshard %[[FOUND]] {{.*}} from #pending to #[[SEQUENCE]]
  %x = graph.gather %words[%tokens] batch 0 : (tensor<9x4xf32>, tensor<2x6xi64>) -> tensor<2x6x4xf32>
  // CHECK: %[[NORMED:.*]] = graph.map tanh({{.*}}) {dist.placement = #[[SEQUENCE]]}
  %normed = graph.map tanh(%x) : tensor<2x6x4xf32>

  // CHECK: dist.reshard %[[NORMED]] {{.*}} from #[[SEQUENCE]] to #dist.replicated
  // CHECK-NEXT: graph.dot {{.*}} {dist.placement = #[[HIDDEN]]}
  %h = graph.dot %normed, %up batch [] x [] contract [2] x [1] : (tensor<2x6x4xf32>, tensor<16x4xf32>) -> tensor<2x6x16xf32>
  %a = graph.map erf(%h) : tensor<2x6x16xf32>
  // CHECK: %[[TERMS:.*]] = graph.dot {{.*}} {dist.placement = #pending}
  // CHECK-NEXT: dist.reshard %[[TERMS]] {{.*}} from #pending to #[[SEQUENCE]]
  %y = graph.dot %a, %down batch [] x [] contract [2] x [1] : (tensor<2x6x16xf32>, tensor<4x16xf32>) -> tensor<2x6x4xf32>

  %sum = graph.map add(%x, %y) : tensor<2x6x4xf32>
  // CHECK: %[[LOSS:.*]] = graph.reduce sum
  // CHECK-NEXT: dist.reshard %[[LOSS]] {{.*}} from #pending to #dist.replicated
  %loss = graph.reduce sum %sum [0, 1, 2] : tensor<2x6x4xf32> -> tensor<f32>
  graph.output "loss", %loss : tensor<f32>
}
