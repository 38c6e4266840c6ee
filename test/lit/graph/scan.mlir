// RUN: dtc-opt %s --split-input-file --verify-diagnostics --simplify | FileCheck %s

// The counter feeds only itself, one stack is unused, and another repeats the first.
// CHECK-LABEL: graph.program "train"
// CHECK: %[[YS:.*]]:2 = graph.scan 4 reverse (%{{[0-9]+}}, %{{[0-9]+}}) carried 1 sliced 1
// CHECK-NOT: graph.map exp
// CHECK: graph.map mul(%[[YS]]#1, %[[YS]]#1)
graph.program "train" batch 4 {
  %xs = graph.input "x" : tensor<4xf32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %r:5 = graph.scan 4 reverse (%zero, %zero, %xs, %xs) carried 2 sliced 2
      : (tensor<f32>, tensor<f32>, tensor<4xf32>, tensor<4xf32>)
      -> (tensor<f32>, tensor<f32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
    %count = graph.argument 0 : tensor<f32>
    %sum = graph.argument 1 : tensor<f32>
    %x = graph.argument 2 : tensor<f32>
    %same = graph.argument 3 : tensor<f32>
    %more = graph.map exp(%count) : tensor<f32>
    %square = graph.map mul(%x, %same) : tensor<f32>
    %next = graph.map add(%sum, %square) : tensor<f32>
    graph.yield %more, %next, %more, %next, %next
        : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
  }
  %y = graph.map mul(%r#3, %r#4) : tensor<4xf32>
  graph.output "y", %y : tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %xs = graph.input "x" : tensor<4xf32>
  // expected-error @+1 {{needs an entry for each step in a sliced input}}
  %ys = graph.scan 5 (%xs) carried 0 sliced 1 : (tensor<4xf32>) -> tensor<5xf32> {
    %x = graph.argument 0 : tensor<f32>
    graph.yield %x : tensor<f32>
  }
}

// -----

graph.program "train" batch 4 {
  %xs = graph.input "x" : tensor<4xf32>
  // expected-error @+1 {{yields 'tensor<f32>' for a result of 'tensor<f32>'}}
  %ys = graph.scan 4 (%xs) carried 0 sliced 1 : (tensor<4xf32>) -> tensor<f32> {
    %x = graph.argument 0 : tensor<f32>
    graph.yield %x : tensor<f32>
  }
}

// -----

graph.program "train" batch 4 {
  %xs = graph.input "x" : tensor<4xf32>
  %ys = graph.scan 4 (%xs) carried 0 sliced 1 : (tensor<4xf32>) -> tensor<4x4xf32> {
    // expected-error @+1 {{names no input of its type}}
    %x = graph.argument 0 : tensor<4xf32>
    graph.yield %x : tensor<4xf32>
  }
}

// -----

graph.program "train" batch 4 {
  %ys = graph.scan 4 () carried 0 sliced 0 : () -> tensor<4xi64> {
    // expected-error @+1 {{cannot stand in a scan}}
    %step = graph.iteration
    graph.yield %step : tensor<i64>
  }
}
