// RUN: dtc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{an axis needs at least one rank}}
module attributes {dist.mesh = [#dist.axis<"data" = 0>]} {}

// -----

// expected-error @+1 {{has an unknown or malformed attribute 'dist.mesh'}}
module attributes {dist.mesh = 2} {}

// -----

graph.program "train" batch 4 {
  // expected-error @+1 {{a split needs a dimension, and a positive size and stride}}
  %y = graph.iota {dist.placement = #dist.split<<"data" = 2>, dim 0, size 0, stride 1>} : tensor<4xi64>
}

// -----

graph.program "train" batch 4 {
  // expected-error @+1 {{has a split that does not fit 'tensor<4xi64>'}}
  %y = graph.iota {dist.placement = #dist.split<<"data" = 2>, dim 0, size 3, stride 1>} : tensor<4xi64>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{cannot be placed as}}
  graph.output "y", %v {dist.placement = #dist.split<<"data" = 2>, dim 0, size 2, stride 2>} : tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{takes an operand that is placed as #dist.replicated}}
  %y = dist.reshard %v : tensor<4xf32> from #dist.split<<"data" = 2>, dim 0, size 2, stride 2> to #dist.replicated
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{needs a reduction}}
  %y = dist.collective all_reduce <"data" = 2> (%v) : (tensor<4xf32>) -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{takes no reduction}}
  %y = dist.collective all_gather sum <"data" = 2> (%v) : (tensor<4xf32>) -> tensor<2x4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{needs inputs, and one result for each}}
  %y = dist.collective all_reduce sum <"data" = 2> (%v, %v) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  %i = graph.input "i" : tensor<4xi64>
  // expected-error @+1 {{needs tensors of one element type}}
  %y:2 = dist.collective all_reduce sum <"data" = 2> (%v, %i) : (tensor<4xf32>, tensor<4xi64>) -> (tensor<4xf32>, tensor<4xi64>)
}

// -----

graph.program "train" batch 4 {
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{cannot make 'tensor<2xf32>' of 'tensor<4x2xf32>' on 2 ranks}}
  %y = dist.collective reduce_scatter sum <"data" = 2> (%m) : (tensor<4x2xf32>) -> tensor<2xf32>
}

// -----

graph.program "train" batch 4 {
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{needs inputs, and one more entry than they have}}
  %y = dist.stack %m of <group 0, cost 1, fraction 0.0> : (tensor<4x2xf32>) -> tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{must take whole entries from before the blank one}}
  %y = dist.unstack %m from 2 of <group 0, cost 1, fraction 0.0> : tensor<4x2xf32> -> tensor<2x2xf32>
}
