// RUN: dtc-opt %s --split-input-file --merge-siblings | FileCheck %s
// RUN: dtc-opt %s --split-input-file --set-target=name=cuda --merge-siblings | FileCheck %s --check-prefix=GPU

// Reading x once saves 65,536 bytes, and copying the weights costs 2 * 160. Joining the weights and
// the biases makes three launches of two, which on a CPU counts as 32,768 bytes.
// CHECK-LABEL: graph.program
// CHECK: %[[W:.*]] = graph.concat {{.*}} -> tensor<5x8xf32>
// CHECK: graph.dot %{{.*}}, %[[W]] {{.*}} -> tensor<2048x5xf32>
// CHECK: graph.concat {{.*}} -> tensor<5xf32>
// CHECK: %[[ALL:.*]] = graph.map add
// CHECK: %[[P:.*]] = graph.slice %[[ALL]] from [0, 0] {{.*}} -> tensor<2048x2xf32>
// CHECK: %[[Q:.*]] = graph.slice %[[ALL]] from [0, 2] {{.*}} -> tensor<2048x3xf32>
// CHECK: graph.map tanh(%[[P]])
// CHECK: graph.output "q", %[[Q]]
// On a GPU that launch counts as 4 MiB.
// GPU-LABEL: graph.program
// GPU-NOT: graph.concat
graph.program "train" batch 2048 {
  %x = graph.input "x" : tensor<2048x8xf32>
  %a = graph.input "a" : tensor<2048xf32>
  %a0 = graph.slice %a from [0] by [1] : tensor<2048xf32> -> tensor<2xf32>
  %w0 = graph.slice %x from [0, 0] by [1, 1] : tensor<2048x8xf32> -> tensor<2x8xf32>
  %y0 = graph.dot %x, %w0 batch [] x [] contract [1] x [1]
      : (tensor<2048x8xf32>, tensor<2x8xf32>) -> tensor<2048x2xf32>
  %b0 = graph.broadcast %a0 [1] : tensor<2xf32> -> tensor<2048x2xf32>
  %p = graph.map add(%y0, %b0) : tensor<2048x2xf32>
  %t = graph.map tanh(%p) : tensor<2048x2xf32>
  %w1 = graph.slice %x from [2, 0] by [1, 1] : tensor<2048x8xf32> -> tensor<3x8xf32>
  %y1 = graph.dot %x, %w1 batch [] x [] contract [1] x [1]
      : (tensor<2048x8xf32>, tensor<3x8xf32>) -> tensor<2048x3xf32>
  %a1 = graph.slice %a from [2] by [1] : tensor<2048xf32> -> tensor<3xf32>
  %b1 = graph.broadcast %a1 [1] : tensor<3xf32> -> tensor<2048x3xf32>
  %q = graph.map add(%y1, %b1) : tensor<2048x3xf32>
  graph.output "p", %t : tensor<2048x2xf32>
  graph.output "q", %q : tensor<2048x3xf32>
}

// -----

// The second product's weight comes from the first.
// CHECK-LABEL: graph.program
// CHECK-NOT: graph.concat
graph.program "train" batch 64 {
  %x = graph.input "x" : tensor<64x8xf32>
  %w0 = graph.slice %x from [0, 0] by [1, 1] : tensor<64x8xf32> -> tensor<2x8xf32>
  %y0 = graph.dot %x, %w0 batch [] x [] contract [1] x [1]
      : (tensor<64x8xf32>, tensor<2x8xf32>) -> tensor<64x2xf32>
  %some = graph.slice %y0 from [0, 0] by [1, 1] : tensor<64x2xf32> -> tensor<8x2xf32>
  %w1 = graph.reshape %some : tensor<8x2xf32> -> tensor<2x8xf32>
  %y1 = graph.dot %x, %w1 batch [] x [] contract [1] x [1]
      : (tensor<64x8xf32>, tensor<2x8xf32>) -> tensor<64x2xf32>
  graph.output "y", %y1 : tensor<64x2xf32>
}

// -----

// Copying the weights would cost more than reading x again.
// CHECK-LABEL: graph.program
// CHECK-NOT: graph.concat
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x8xf32>
  %w0 = graph.input "w0" : tensor<8x8xf32>
  %w1 = graph.input "w1" : tensor<8x8xf32>
  %y0 = graph.dot %x, %w0 batch [] x [] contract [1] x [1]
      : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %y1 = graph.dot %x, %w1 batch [] x [] contract [1] x [1]
      : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  graph.output "y0", %y0 : tensor<8x8xf32>
  graph.output "y1", %y1 : tensor<8x8xf32>
}

// -----

// The merged product rounds its own result, as each of the two would have.
// GPU-LABEL: graph.program "rounded"
// CHECK-LABEL: graph.program "rounded"
// CHECK: %[[ALL:.*]] = graph.dot {{.*}} -> tensor<64x8xbf16>
// CHECK-COUNT-2: graph.slice %[[ALL]]
graph.program "rounded" kind evaluate batch 64 {
  %x = graph.input "x" : tensor<64x8xbf16>
  %u = graph.input "u" : tensor<4x8xbf16>
  %v = graph.input "v" : tensor<4x8xbf16>
  %a = graph.dot %x, %u batch [] x [] contract [1] x [1] : (tensor<64x8xbf16>, tensor<4x8xbf16>) -> tensor<64x4xf32>
  %b = graph.dot %x, %v batch [] x [] contract [1] x [1] : (tensor<64x8xbf16>, tensor<4x8xbf16>) -> tensor<64x4xf32>
  %p = graph.map cast(%a) : (tensor<64x4xf32>) -> tensor<64x4xbf16>
  %q = graph.map cast(%b) : (tensor<64x4xf32>) -> tensor<64x4xbf16>
  %y = graph.map mul(%p, %q) : tensor<64x4xbf16>
  graph.output "y", %y : tensor<64x4xbf16>
}
