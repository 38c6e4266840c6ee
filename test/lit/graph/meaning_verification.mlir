// RUN: dtc-opt %s --split-input-file --verify-diagnostics

graph.program "train" batch 0 attributes {graph.origin = #graph.origin<forward>} {
  // expected-error @below {{has no phase: it lacks graph.origin, which its program has}}
  %rate = graph.scalar "lr" : tensor<f64>
}

// -----

#forward = #graph.origin<forward>
graph.program "train" batch 0 attributes {graph.origin = #forward} {
  %rate = graph.scalar "lr" {graph.origin = #forward} : tensor<f64>
  %last = graph.loop 2 (%rate) carried 1 : (tensor<f64>) -> tensor<f64>
      attributes {graph.origin = #forward} {
    // expected-error @below {{has no phase}}
    %current = graph.argument 0 : tensor<f64>
    graph.yield %current {graph.origin = #forward} : tensor<f64>
  }
}

// -----

graph.program "train" batch 0 {
  // expected-error @below {{cannot have graph.origin = "update"}}
  %rate = graph.scalar "lr" {graph.origin = "update"} : tensor<f64>
}

// -----

graph.program "train" batch 0 {
  // expected-error @below {{cannot have graph.phase}}
  %rate = graph.scalar "lr" {graph.phase = #graph.origin<update>} : tensor<f64>
}

// -----

// expected-error @below {{needs `kind init`, `kind train` or `kind evaluate`}}
graph.program "generator" batch 0 {
}

// -----

// Several programs may have one kind, but not one name.
graph.program "generator" kind train batch 0 {
  %rate = graph.scalar "lr" : tensor<f64>
}
graph.program "critic" kind train batch 0 {
  %rate = graph.scalar "lr" : tensor<f64>
}
// expected-error @below {{is a second program named "critic"}}
graph.program "critic" kind evaluate batch 0 {
  %rate = graph.scalar "lr" : tensor<f64>
}

// -----

// expected-error @below {{needs a master if it is a copy, and only then}}
graph.state @half copy : tensor<2xf16>

// -----

graph.state @w parameter : tensor<2xf32>
// expected-error @below {{needs a master if it is a copy, and only then}}
graph.state @half buffer of @w : tensor<2xf16>

// -----

graph.state @mean buffer : tensor<2xf32>
// expected-error @below {{is a copy of @mean, which is no parameter}}
graph.state @half copy of @mean : tensor<2xf16>

// -----

// expected-error @below {{can be per_row only if it is carried or transient, and has rows}}
graph.state @h buffer per_row : tensor<2xf32>

// -----

// expected-error @below {{is carried, but not per_row}}
graph.state @h carried : tensor<2xf32>

// -----

graph.state @h carried per_row : tensor<2xf32>
graph.program "train" batch 2 {
  // expected-error @below {{must be per_row if its state is, and only then}}
  %h = graph.read @h : tensor<2xf32>
}

// -----

// expected-error @below {{has members, but no dimension for them}}
graph.state @stack optimizer : tensor<f32> {members = ["a"]}

// -----

// expected-error @below {{is distributed, but has no members}}
graph.state @stack optimizer : tensor<2xf32> {distributed}

// -----

graph.state @w parameter : tensor<2xf32>
graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2xf32>
  %each = graph.input "each" : tensor<2xi1>
  // expected-error @below {{must be boolean scalar}}
  "graph.write"(%x, %each) <{state = @w}> : (tensor<2xf32>, tensor<2xi1>) -> ()
}
