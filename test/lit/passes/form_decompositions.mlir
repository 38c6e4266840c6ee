// RUN: dtc-opt %s --form-decompositions | FileCheck %s

// A matrix of 4 rows needs 3 * 16 + 96 * 4 + 64 doubles, rounded up to 4096 bytes. A call has room
// for as many as it has matrices, up to 8.
// CHECK: kernel.decomposition @[[EIGH:.*]] f32 eigh batch 10 size 4 scratch 32768
// CHECK: kernel.decomposition @[[QR:.*]] f64 qr batch 1 size 4 scratch 4096
graph.program "train" batch 2 {
  // CHECK: %[[X:.*]] = graph.input "x"
  // CHECK: %[[Y:.*]] = graph.input "y"
  %x = graph.input "x" : tensor<2x5x4x4xf32>
  %y = graph.input "y" : tensor<4x4xf64>
  // CHECK: kernel.call @[[EIGH]](%[[X]]) {{.*}} -> (tensor<2x5x6x4xf32>, tensor<32768xi8>)
  %a = graph.decompose eigh %x : tensor<2x5x4x4xf32> -> tensor<2x5x6x4xf32>
  // CHECK: kernel.call @[[QR]](%[[Y]])
  %b = graph.decompose qr %y : tensor<4x4xf64> -> tensor<6x4xf64>
}
