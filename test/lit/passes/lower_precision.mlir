// RUN: dtc-opt %s --split-input-file --verify-diagnostics --lower-precision=type=f16 | FileCheck %s

// CHECK: graph.state @trained parameter trainable : tensor<3x3xf32>
// CHECK-NEXT: graph.state @"copy/trained" copy of @trained : tensor<3x3xf16>
graph.state @trained parameter trainable : tensor<3x3xf32>
// CHECK-NEXT: graph.state @frozen parameter : tensor<5x3xf16>
graph.state @frozen parameter : tensor<5x3xf32>

graph.program "train" batch 4 {
  %i = graph.input "i" : tensor<4xi64>
  // CHECK: %[[TABLE:.*]] = graph.read @frozen : tensor<5x3xf16>
  // CHECK-NEXT: graph.map cast(%[[TABLE]])
  %table = graph.read @frozen : tensor<5x3xf32>
  %x = graph.gather %table[%i] batch 0 : (tensor<5x3xf32>, tensor<4xi64>) -> tensor<4x3xf32>
  // CHECK: %[[COPY:.*]] = graph.read @"copy/trained"
  // CHECK-NEXT: %[[W:.*]] = graph.map cast(%[[COPY]])
  %w = graph.read @trained : tensor<3x3xf32>
  // The weight is not cast again, which would round its gradient.
  // CHECK: %[[Y:.*]] = graph.dot %{{.*}}, %[[W]]
  // CHECK-NEXT: %[[NARROW:.*]] = graph.map cast(%[[Y]]) : (tensor<4x3xf32>) -> tensor<4x3xf16>
  // CHECK-NEXT: %[[WIDE:.*]] = graph.map cast(%[[NARROW]])
  %y = graph.dot %x, %w batch [] x [] contract [1] x [0]
      : (tensor<4x3xf32>, tensor<3x3xf32>) -> tensor<4x3xf32>
  // CHECK-NEXT: graph.reduce sum %[[WIDE]]
  %loss = graph.reduce sum %y [0, 1] : tensor<4x3xf32> -> tensor<f32>
  // CHECK-NEXT: %[[G:.*]] = graph.gradient %{{.*}} wrt %[[W]]
  %g = graph.gradient %loss wrt %w : (tensor<f32>, tensor<3x3xf32>) -> tensor<3x3xf32>
  // CHECK-NEXT: %[[NEXT:.*]] = graph.map cast(%[[G]])
  // CHECK-NEXT: graph.write @"copy/trained", %[[NEXT]]
  // CHECK-NEXT: graph.write @trained, %[[G]]
  graph.write @trained, %g : tensor<3x3xf32>
}

// -----

// CHECK-LABEL: graph.state @frequencies parameter : tensor<3x3xf32>
// CHECK-NOT: f16
// expected-warning @below {{rounds nothing}}
module {
  graph.state @frequencies parameter : tensor<3x3xf32>

  graph.program "train" batch 4 {
    %x = graph.input "x" : tensor<4x3xf32>
    %w = graph.read @frequencies : tensor<3x3xf32>
    %angles = graph.dot %x, %w batch [] x [] contract [1] x [0]
        : (tensor<4x3xf32>, tensor<3x3xf32>) -> tensor<4x3xf32>
    %y = graph.map sin(%angles) : tensor<4x3xf32>
    // No parameter has a part in this one.
    %gram = graph.dot %x, %x batch [] x [] contract [0] x [0]
        : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<3x3xf32>
  }
}

// -----

// CHECK-LABEL: graph.state @filters
graph.state @filters parameter : tensor<3x3x1xf32>

graph.program "train" batch 4 {
  %x = graph.input "x" : tensor<4x3x5xf32>
  %w = graph.read @filters : tensor<3x3x1xf32>
  %first = graph.convolve output from %x, %w strides [1] padding [0] dilations [1] groups 1
      : (tensor<4x3x5xf32>, tensor<3x3x1xf32>) -> tensor<4x3x5xf32>
  %second = graph.convolve output from %first, %w strides [1] padding [0] dilations [1] groups 1
      : (tensor<4x3x5xf32>, tensor<3x3x1xf32>) -> tensor<4x3x5xf32>
  // The sum of two convolutions' images is rounded.
  // CHECK: %[[SUM:.*]] = graph.map add
  // CHECK-NEXT: graph.map cast(%[[SUM]]) {{.*}} -> tensor<4x3x5xf16>
  %residual = graph.map add(%first, %second) : tensor<4x3x5xf32>
  // Arithmetic on one image is not, nor is a sum with something else.
  // CHECK: graph.map add
  // CHECK-NEXT: graph.map add
  // CHECK-NEXT: graph.output
  %twice = graph.map add(%residual, %residual) : tensor<4x3x5xf32>
  %mixed = graph.map add(%twice, %x) : tensor<4x3x5xf32>
  graph.output "mixed", %mixed : tensor<4x3x5xf32>
}
