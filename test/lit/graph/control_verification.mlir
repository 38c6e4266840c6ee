// RUN: dtc-opt %s --split-input-file --verify-diagnostics

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  // expected-error @+1 {{needs one graph.yield, with a value for each result}}
  %y = graph.loop 2 (%x) carried 1 : (tensor<4xf32>) -> tensor<4xf32> {
    %old = graph.argument 0 : tensor<4xf32>
  }
}

// -----

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  // expected-error @+1 {{needs an input and a result of one type for each carried value}}
  %y = graph.loop 2 (%x) carried 1 : (tensor<4xf32>) -> tensor<i64> {
    %i = graph.iteration
    graph.yield %i : tensor<i64>
  }
}

// -----

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  // expected-error @+1 {{needs at least one iteration}}
  %y = graph.loop 0 (%x) carried 1 : (tensor<4xf32>) -> tensor<4xf32> {
    %old = graph.argument 0 : tensor<4xf32>
    graph.yield %old : tensor<4xf32>
  }
}

// -----

graph.program "train" batch 4 {
  %p = graph.constant dense<true> : tensor<i1>
  %x = graph.input "x" : tensor<4xf32>
  %y = graph.if %p (%x) carried 1 : (tensor<4xf32>) -> tensor<4xf32> {
    // expected-error @+1 {{names no input of its type}}
    %other = graph.argument 1 : tensor<4xf32>
    graph.yield %other : tensor<4xf32>
  }
}

// -----

graph.program "train" batch 4 {
  %p = graph.constant dense<true> : tensor<i1>
  %y = graph.if %p () carried 0 : () -> tensor<4xf32> {
    // expected-error @+1 {{cannot stand in a region}}
    %x = graph.input "x" : tensor<4xf32>
    graph.yield %x : tensor<4xf32>
  }
}

// -----

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4xf32>
  // expected-error @+1 {{needs a graph.carried}}
  %y = graph.carry %x, %x : tensor<4xf32>
}
