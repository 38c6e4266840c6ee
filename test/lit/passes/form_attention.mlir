// RUN: dtc-opt %s --form-attention | FileCheck %s
// RUN: dtc-opt %s --set-target=name=cuda:sm_90 --form-attention | FileCheck %s --check-prefix=CUDNN
// RUN: dtc-opt %s --expand-attention=rows=4 | FileCheck %s --check-prefix=CHUNKS

// The heads' transposes become strides, before the kernel and after it.
// CHECK: kernel.attention @{{.*}} bf16 batch [2, 3] queries 6 keys 6 widths 8, 8 {{.*}} right 0
// CHECK-SAME: layouts [array<i64: 0, 144, 8, 24, 1>, {{.*}} array<i64: 0, 144, 8, 24, 1>, array<i64: 0, 36, 12, 2, 1>]
// CHECK: %[[X:.*]] = graph.input
// CHECK: %[[Y:.*]]:2 = kernel.call @{{.*}}(%[[X]], %[[X]], %[[X]])
// CHECK: graph.output "y", %[[Y]]#0

// CUDNN: array<i64: 0, 18, 6, 1, 1>] {scratch = 65536
// CUDNN: -> (tensor<2x6x3x8xbf16>, tensor<2x3x6x1xf32>, tensor<65536xi8>)

// The first three queries see three keys, and the others all six.
// CHUNKS: graph.dot {{.*}} -> tensor<2x3x3x3xf32>
// CHUNKS: graph.dot {{.*}} -> tensor<2x3x3x6xf32>
// CHUNKS-NOT: graph.attention
graph.program "train" batch 2 {
  %x = graph.input "x" : tensor<2x6x3x8xbf16>
  %heads = graph.transpose %x [0, 2, 1, 3] : tensor<2x6x3x8xbf16> -> tensor<2x3x6x8xbf16>
  %mixed, %statistics = graph.attention %heads, %heads, %heads scale 0.5 right 0
      : (tensor<2x3x6x8xbf16>, tensor<2x3x6x8xbf16>, tensor<2x3x6x8xbf16>)
      -> (tensor<2x3x6x8xbf16>, tensor<2x3x6x2xf32>)
  %y = graph.transpose %mixed [0, 2, 1, 3] : tensor<2x3x6x8xbf16> -> tensor<2x6x3x8xbf16>
  graph.output "y", %y : tensor<2x6x3x8xbf16>
}
