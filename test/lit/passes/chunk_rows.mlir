// RUN: dtc-opt %s --split-input-file --chunk-rows=rows=4 | FileCheck %s
// RUN: dtc-opt %s --split-input-file --chunk-rows | FileCheck %s --check-prefix=WHOLE

// So few logits fit one chunk of the target's usual size.
// WHOLE-NOT: graph.loop

// Eight rows make two chunks of four, and the loop carries the sum.
// CHECK-LABEL: graph.program "train"
// CHECK-NOT: graph.dot
// CHECK: %[[LOSS:.*]] = graph.loop 2 {{.*}} carried 1
// CHECK: %[[CHUNK:.*]] = graph.gather {{.*}} -> tensor<4x4xf32>
// CHECK: %[[LOGITS:.*]] = graph.dot %[[CHUNK]], {{.*}} -> tensor<4x16xf32>
// CHECK: %[[TOP:.*]] = graph.reduce max %[[LOGITS]] [1]
// CHECK: %[[PART:.*]] = graph.reduce sum %[[TOP]] [0]
// CHECK: %[[NEXT:.*]] = graph.map add(%{{.*}}, %[[PART]])
// CHECK: graph.yield %[[NEXT]]
// CHECK: graph.output "loss", %[[LOSS]]
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x4xf32>
  %w = graph.input "w" : tensor<16x4xf32>
  %logits = graph.dot %x, %w batch [] x [] contract [1] x [1]
      : (tensor<8x4xf32>, tensor<16x4xf32>) -> tensor<8x16xf32>
  %top = graph.reduce max %logits [1] : tensor<8x16xf32> -> tensor<8xf32>
  %loss = graph.reduce sum %top [0] : tensor<8xf32> -> tensor<f32>
  graph.output "loss", %loss : tensor<f32>
}

// -----

// Rows whose weight is zero add nothing, so the loop has a limit.
// CHECK-LABEL: graph.program "train"
// CHECK: graph.map quot
// CHECK: graph.loop 2 {{.*}}limited
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x4xf32>
  %w = graph.input "w" : tensor<16x4xf32>
  %weights = graph.input "weights" : tensor<8xf32>
  %logits = graph.dot %x, %w batch [] x [] contract [1] x [1]
      : (tensor<8x4xf32>, tensor<16x4xf32>) -> tensor<8x16xf32>
  %top = graph.reduce max %logits [1] : tensor<8x16xf32> -> tensor<8xf32>
  %terms = graph.map mul(%top, %weights) : tensor<8xf32>
  %loss = graph.reduce sum %terms [0] : tensor<8xf32> -> tensor<f32>
  graph.output "loss", %loss : tensor<f32>
}

// -----

// The logits are needed as a whole, so a loop would save nothing.
// CHECK-LABEL: graph.program "train"
// CHECK-NOT: graph.loop
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x4xf32>
  %w = graph.input "w" : tensor<16x4xf32>
  %logits = graph.dot %x, %w batch [] x [] contract [1] x [1]
      : (tensor<8x4xf32>, tensor<16x4xf32>) -> tensor<8x16xf32>
  %top = graph.reduce max %logits [1] : tensor<8x16xf32> -> tensor<8xf32>
  graph.output "top", %top : tensor<8xf32>
  graph.output "logits", %logits : tensor<8x16xf32>
}
