// RUN: dtc-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{is trainable, but not a parameter}}
graph.state @mean buffer trainable : tensor<4xf32>

// -----

graph.program "train" batch 4 {
^code:
}
// expected-error @+1 {{is a second program named "train"}}
graph.program "train" batch 4 {
^code:
}

// -----

// expected-error @+1 {{takes no arguments}}
graph.program "train" batch 4 {
^code(%x: tensor<f32>):
}

// -----

graph.state @w parameter : tensor<4xf32>
graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  graph.write @w, %v : tensor<4xf32>
  // expected-error @+1 {{writes @w a second time}}
  graph.write @w, %v : tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  // expected-error @+1 {{names no state: @w}}
  %y = graph.read @w : tensor<4xf32>
}

// -----

graph.state @w parameter : tensor<4xf32>
graph.program "train" batch 4 {
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{uses 'tensor<4x2xf32>', but @w is 'tensor<4xf32>'}}
  graph.write @w, %m : tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  // expected-error @+1 {{must be non-empty statically shaped tensor}}
  %y = graph.input "y" : tensor<0xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  %s = graph.input "s" : tensor<f32>
  // expected-error @+1 {{needs one result for each source, of the same type}}
  %y = graph.gradient %s wrt %v : (tensor<f32>, tensor<4xf32>) -> tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{needs ascending dimensions of its operand}}
  %y = graph.count %v [1] : tensor<4xf32> -> tensor<f32>
}

// -----

graph.program "train" batch 4 {
  // expected-error @+1 {{needs a dense value}}
  %y = graph.constant sparse<[[0]], [1.0]> : tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{unknown function 'plus'}}
  %y = graph.map plus(%v, %v) : tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{add takes 2 operands}}
  %y = graph.map add(%v) : tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %i = graph.input "i" : tensor<4xi64>
  // expected-error @+1 {{exp does not take 'i64'}}
  %y = graph.map exp(%i) : tensor<4xi64>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{add needs operands}}
  %y = graph.map add(%m, %v) : (tensor<4x2xf32>, tensor<4xf32>) -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{lt gives 'i1'}}
  %y = graph.map lt(%v, %v) : tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{needs ascending dimensions of its result}}
  %y = graph.broadcast %m [1, 0] : tensor<4x2xf32> -> tensor<2x4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{must keep the sizes of its operand's dimensions}}
  %y = graph.broadcast %v [1] : tensor<4xf32> -> tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{must keep the number of elements}}
  %y = graph.reshape %v : tensor<4xf32> -> tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{needs a permutation of its operand's dimensions}}
  %y = graph.transpose %m [0, 0] : tensor<4x2xf32> -> tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{must have the permuted shape}}
  %y = graph.transpose %m [1, 0] : tensor<4x2xf32> -> tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{must lie inside its operand}}
  %y = graph.slice %v from [1] by [1] : tensor<4xf32> -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{needs positive steps}}
  %y = graph.pad %v at [3] by [-1] : tensor<4xf32> -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{must hold its whole operand}}
  %y = graph.pad %v at [1] by [1] : tensor<4xf32> -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{joins along a dimension that its result lacks}}
  %y = graph.concat %v dim 1 : (tensor<4xf32>) -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{needs equal sizes in all other dimensions}}
  %y = graph.concat %m, %m dim 0 : (tensor<4x2xf32>, tensor<4x2xf32>) -> tensor<8x3xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{joins 8 elements, not 4}}
  %y = graph.concat %v, %v dim 0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{needs ascending dimensions of its operand}}
  %y = graph.reduce sum %v [] : tensor<4xf32> -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{must have the shape of the dimensions that it keeps}}
  %y = graph.reduce sum %m [0] : tensor<4x2xf32> -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %b = graph.input "b" : tensor<4xi1>
  // expected-error @+1 {{does no arithmetic on booleans}}
  %y = graph.reduce sum %b [0] : tensor<4xi1> -> tensor<i1>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  // expected-error @+1 {{names a dimension twice, or one that its operand lacks}}
  %y = graph.dot %v, %v batch [0] x [0] contract [0] x [0] : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{pairs dimensions of different sizes}}
  %y = graph.dot %m, %v batch [] x [] contract [1] x [0] : (tensor<4x2xf32>, tensor<4xf32>) -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  %m = graph.input "m" : tensor<4x2xf32>
  // expected-error @+1 {{gives 'tensor<2xf32>'}}
  %y = graph.dot %m, %v batch [] x [] contract [0] x [0] : (tensor<4x2xf32>, tensor<4xf32>) -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  %i = graph.input "i" : tensor<4xi64>
  // expected-error @+1 {{has too many batch dimensions}}
  %y = graph.gather %v[%i] batch 1 : (tensor<4xf32>, tensor<4xi64>) -> tensor<4xf32>
}

// -----

graph.program "train" batch 4 {
  %m = graph.input "m" : tensor<4x2xf32>
  %k = graph.input "k" : tensor<3xi64>
  // expected-error @+1 {{needs equal batch dimensions in the table and the indices}}
  %y = graph.gather %m[%k] batch 1 : (tensor<4x2xf32>, tensor<3xi64>) -> tensor<3xf32>
}

// -----

graph.program "train" batch 4 {
  %v = graph.input "v" : tensor<4xf32>
  %i = graph.input "i" : tensor<4xi64>
  // expected-error @+1 {{needs one entry of the table for each index}}
  %y = graph.scatter %v at %i batch 0 : (tensor<4xf32>, tensor<4xi64>) -> tensor<4x2xf32>
}

// -----

graph.program "train" batch 4 {
  %i = graph.input "i" : tensor<4xi64>
  %b = graph.input "b" : tensor<4xi1>
  // expected-error @+1 {{does no arithmetic on booleans}}
  %y = graph.scatter %b at %i batch 0 : (tensor<4xi1>, tensor<4xi64>) -> tensor<4xi1>
}

// -----

graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x3x5xf32>
  %w = graph.input "w" : tensor<4x3x3xf32>
  // expected-error @+1 {{needs a stride, a padding and a dilation for each spatial dimension}}
  %y = graph.convolve output from %x, %w strides [1, 1] padding [0] dilations [1] groups 1
      : (tensor<2x3x5xf32>, tensor<4x3x3xf32>) -> tensor<2x4x3xf32>
}

// -----

graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x3x5xf32>
  %w = graph.input "w" : tensor<4x3x3xf32>
  // expected-error @+1 {{needs positive strides, dilations and groups, and no negative padding}}
  %y = graph.convolve output from %x, %w strides [1] padding [-1] dilations [1] groups 1
      : (tensor<2x3x5xf32>, tensor<4x3x3xf32>) -> tensor<2x4x3xf32>
}

// -----

graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x3x5xf32>
  %w = graph.input "w" : tensor<4x3x3xf32>
  // expected-error @+1 {{needs batches and channels that agree}}
  %y = graph.convolve output from %x, %w strides [1] padding [0] dilations [1] groups 2
      : (tensor<2x3x5xf32>, tensor<4x3x3xf32>) -> tensor<2x4x3xf32>
}

// -----

graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2xf32>
  // expected-error @+1 {{sums along a dimension that its operand lacks}}
  %y = graph.cumsum %x dim 1 : tensor<2xf32>
}

// -----

graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2xi1>
  // expected-error @+1 {{does no arithmetic on booleans}}
  %y = graph.cumsum %x dim 0 : tensor<2xi1>
}

// -----

graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<f32>
  // expected-error @+1 {{needs a dimension to sort along}}
  %y = graph.argsort %x : tensor<f32> -> tensor<i64>
}
