// RUN: dtc-opt %s --split-input-file --verify-diagnostics

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x3xf32>
  // expected-error @+1 {{needs square matrices}}
  %y = graph.decompose eigh %x : tensor<4x3xf32> -> tensor<6x3xf32>
}

// -----

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x4xbf16>
  // expected-error @+1 {{needs f32 or f64}}
  %y = graph.decompose qr %x : tensor<4x4xbf16> -> tensor<6x4xbf16>
}

// -----

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x4xf32>
  // expected-error @+1 {{gives two more rows than each matrix has}}
  %y = graph.decompose qr %x : tensor<4x4xf32> -> tensor<4x4xf32>
}

// -----

graph.program "train" batch 4 {
  %x = graph.constant dense<1.0> : tensor<f32>
  // expected-error @+1 {{needs a dimension to distribute}}
  %y = graph.distribute %x : tensor<f32>
}
