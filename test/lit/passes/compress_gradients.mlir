// RUN: dtc-opt %s --compress-gradients="type=bf16 predivisor=0.5" | FileCheck %s

#backward = #graph.origin<backward>
#statistics = #graph.origin<backward as statistics>

module attributes {dist.mesh = [#dist.axis<"data" = 2>]} {
  graph.state @w parameter : tensor<f32>
  graph.state @factor optimizer : tensor<f32>

  graph.program "train" batch 4 {
    %x = graph.input "x" : tensor<2xf32>
    %term = graph.reduce sum %x [0] {graph.origin = #backward} : tensor<2xf32> -> tensor<f32>

    // The rows still wait for this sum, as they do for batch norm's, so it stays f32.
    // CHECK: dist.collective all_reduce {{.*}} -> tensor<f32>
    %mean = dist.collective all_reduce sum <"data" = 2> (%term) {graph.origin = #backward}
        : (tensor<f32>) -> tensor<f32>
    %own = graph.map sub(%term, %mean) {graph.origin = #backward} : tensor<f32>

    // A gradient is multiplied by ranks / predivisor, travels in 16 bits, and is scaled back.
    // CHECK: %[[FOUR:.*]] = graph.constant {{.*}}dense<4.0
    // CHECK: %[[SCALED:.*]] = graph.map mul(%{{.*}}, %[[FOUR]])
    // CHECK: %[[SENT:.*]] = graph.map cast(%[[SCALED]])
    // CHECK: %[[SUM:.*]] = dist.collective all_reduce {{.*}}(%[[SENT]]) {{.*}} -> tensor<bf16>
    // CHECK: %[[WIDE:.*]] = graph.map cast(%[[SUM]])
    // CHECK: %[[QUARTER:.*]] = graph.constant {{.*}}dense<2.5{{0*}}e-01>
    // CHECK: %[[GRADIENT:.*]] = graph.map mul(%[[WIDE]], %[[QUARTER]])
    // CHECK: graph.write @w, %[[GRADIENT]]
    %gradient = dist.collective all_reduce sum <"data" = 2> (%own) {graph.origin = #backward}
        : (tensor<f32>) -> tensor<f32>
    graph.write @w, %gradient : tensor<f32>

    // A preconditioner's statistics stay f32.
    // CHECK: dist.collective all_reduce {{.*}} -> tensor<f32>
    %factor = dist.collective all_reduce sum <"data" = 2> (%own) {graph.origin = #statistics}
        : (tensor<f32>) -> tensor<f32>
    graph.write @factor, %factor : tensor<f32>
  }
}
