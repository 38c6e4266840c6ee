// RUN: dtc-opt %s --split-input-file --verify-diagnostics

graph.program "train" batch 0 {
  // expected-error @below {{takes its inputs through one graph.enter}}
  %f = graph.func "Block" states [] {
    %one = graph.constant dense<1.0> : tensor<f32>
  }
}

// -----

graph.program "train" batch 0 {
  // expected-error @below {{needs a last graph.suspend, which takes no inputs}}
  %f = graph.func "Block" states [] {
    %h0 = graph.enter
    %h1, %x = graph.suspend %h0 () : () -> tensor<f32>
  }
}

// -----

graph.state @w parameter : tensor<2xf32>
graph.program "train" batch 0 {
  %f = graph.func "Block" states [] {
    %h0 = graph.enter
    // expected-error @below {{names a state that its function does not list}}
    %w = graph.read @w : tensor<2xf32>
    %h1 = graph.suspend %h0 () : () -> ()
  }
}

// -----

graph.program "train" batch 0 {
  %f = graph.func "Block" states [] {
    %h0 = graph.enter
    %h1 = graph.suspend %h0 () : () -> ()
    %h2 = graph.suspend %h1 () : () -> ()
  }
  // expected-error @below {{must run each stage of its function once}}
  %h = graph.call %f () states [] : () -> ()
}

// -----

graph.program "train" batch 0 {
  %f = graph.func "Block" states [] {
    %h0, %x = graph.enter : tensor<2xf32>
    %h1 = graph.suspend %h0 () : () -> ()
  }
  %one = graph.constant dense<1.0> : tensor<f32>
  // expected-error @below {{does not have the types of the stage that it runs}}
  %h = graph.call %f (%one) states [] : (tensor<f32>) -> ()
}

// -----

graph.state @w parameter : tensor<2xf32>
graph.program "train" batch 0 {
  %f = graph.func "Block" states [@w] {
    %h0 = graph.enter
    %h1 = graph.suspend %h0 () : () -> ()
  }
  // expected-error @below {{must bind each of the function's states, in the first stage only}}
  %h = graph.call %f () states [] : () -> ()
}

// -----

graph.state @w parameter : tensor<2xf32>
graph.state @longer parameter : tensor<3xf32>
graph.program "train" batch 0 {
  %f = graph.func "Block" states [@w] {
    %h0 = graph.enter
    %h1 = graph.suspend %h0 () : () -> ()
  }
  // expected-error @below {{binds @longer, which is no state like @w}}
  %h = graph.call %f () states [@longer] : () -> ()
}
