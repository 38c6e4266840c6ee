// RUN: dtc-opt %s --split-input-file --set-target=name=cuda --pad-products | FileCheck %s

// Ten classes become 16, from the product that makes the logits to the one that reads their
// gradient. The weight is padded once. The padding is masked for the maximum, which also leaves the
// exponentials at zero there, and again for the product.
// CHECK-LABEL: graph.program "head"
// CHECK: %[[W:.*]] = graph.pad %{{.*}} : tensor<10x8xbf16> -> tensor<16x8xbf16>
// CHECK: %[[LOGITS:.*]] = graph.dot %{{.*}}, %[[W]] {{.*}} -> tensor<4x16xf32>
// CHECK: graph.constant dense<0xFF800000>
// CHECK: %[[REAL:.*]] = graph.map select(%{{.*}}, %[[LOGITS]],
// CHECK: graph.reduce max %[[REAL]] [1] : tensor<4x16xf32> -> tensor<4xf32>
// CHECK: graph.map sub(%[[REAL]], %{{.*}}) : tensor<4x16xf32>
// CHECK-NEXT: %[[POWERS:.*]] = graph.map exp
// CHECK-NEXT: graph.reduce sum %[[POWERS]]
// CHECK: %[[ROUNDED:.*]] = graph.map cast
// CHECK: %[[MASKED:.*]] = graph.map select(%{{.*}}, %[[ROUNDED]],
// CHECK-NOT: graph.pad
// CHECK: graph.dot %[[MASKED]], %[[W]] {{.*}} -> tensor<4x8xf32>
graph.program "head" kind evaluate batch 4 {
  %x = graph.input "x" : tensor<4x8xbf16>
  %w = graph.input "w" : tensor<10x8xbf16>
  %logits = graph.dot %x, %w batch [] x [] contract [1] x [1] : (tensor<4x8xbf16>, tensor<10x8xbf16>) -> tensor<4x10xf32>
  %top = graph.reduce max %logits [1] : tensor<4x10xf32> -> tensor<4xf32>
  %tops = graph.broadcast %top [0] : tensor<4xf32> -> tensor<4x10xf32>
  %shifted = graph.map sub(%logits, %tops) : tensor<4x10xf32>
  %powers = graph.map exp(%shifted) : tensor<4x10xf32>
  %sum = graph.reduce sum %powers [1] : tensor<4x10xf32> -> tensor<4xf32>
  %sums = graph.broadcast %sum [0] : tensor<4xf32> -> tensor<4x10xf32>
  %shares = graph.map div(%powers, %sums) : tensor<4x10xf32>
  %rounded = graph.map cast(%shares) : (tensor<4x10xf32>) -> tensor<4x10xbf16>
  %dx = graph.dot %rounded, %w batch [] x [] contract [1] x [0] : (tensor<4x10xbf16>, tensor<10x8xbf16>) -> tensor<4x8xf32>
  graph.output "dx", %dx : tensor<4x8xf32>
}

// -----

// tanh keeps zeros, so nothing is masked.
// CHECK-LABEL: graph.program "hidden"
// CHECK-NOT: select
// CHECK: %[[H:.*]] = graph.map tanh(%{{.*}}) : tensor<4x16xbf16>
// CHECK-NEXT: graph.dot %[[H]],
graph.program "hidden" kind evaluate batch 4 {
  %x = graph.input "x" : tensor<4x8xbf16>
  %w = graph.input "w" : tensor<10x8xbf16>
  %z = graph.dot %x, %w batch [] x [] contract [1] x [1] : (tensor<4x8xbf16>, tensor<10x8xbf16>) -> tensor<4x10xbf16>
  %h = graph.map tanh(%z) : tensor<4x10xbf16>
  %y = graph.dot %h, %w batch [] x [] contract [1] x [0] : (tensor<4x10xbf16>, tensor<10x8xbf16>) -> tensor<4x8xf32>
  graph.output "y", %y : tensor<4x8xf32>
}

// -----

// A loop carries the padded sum, and its input is padded before it. Only the total is sliced.
// CHECK-LABEL: graph.program "chunks"
// CHECK: %[[ZEROS:.*]] = graph.broadcast %{{.*}} -> tensor<16x8xf32>
// CHECK: %[[G:.*]] = graph.pad %{{.*}} -> tensor<4x16xbf16>
// CHECK: %[[SUM:.*]] = graph.loop 2 (%[[ZEROS]], %[[G]],
// CHECK-NOT: graph.slice
// CHECK-NOT: graph.pad
// CHECK: graph.yield %{{.*}} : tensor<16x8xf32>
// CHECK: graph.slice %[[SUM]] {{.*}} -> tensor<10x8xf32>
graph.program "chunks" kind evaluate batch 4 {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %zeros = graph.broadcast %zero [] : tensor<f32> -> tensor<10x8xf32>
  %g = graph.input "g" : tensor<4x10xbf16>
  %x = graph.input "x" : tensor<4x8xbf16>
  %dw = graph.loop 2 (%zeros, %g, %x) carried 1 resident
      : (tensor<10x8xf32>, tensor<4x10xbf16>, tensor<4x8xbf16>) -> tensor<10x8xf32> {
    %sum = graph.argument 0 : tensor<10x8xf32>
    %a = graph.argument 1 : tensor<4x10xbf16>
    %b = graph.argument 2 : tensor<4x8xbf16>
    %term = graph.dot %a, %b batch [] x [] contract [0] x [0] : (tensor<4x10xbf16>, tensor<4x8xbf16>) -> tensor<10x8xf32>
    %next = graph.map add(%sum, %term) : tensor<10x8xf32>
    graph.yield %next : tensor<10x8xf32>
  }
  graph.output "dw", %dw : tensor<10x8xf32>
}

// -----

// Of a contraction over 3 x 7 x 7, one dimension is padded.
// CHECK-LABEL: graph.program "patches"
// CHECK: graph.dot {{.*}} : (tensor<5x3x7x8xbf16>, tensor<8x3x7x8xbf16>) -> tensor<5x8xf32>
graph.program "patches" kind evaluate batch 5 {
  %x = graph.input "x" : tensor<5x3x7x7xbf16>
  %w = graph.input "w" : tensor<8x3x7x7xbf16>
  %y = graph.dot %x, %w batch [] x [] contract [1, 2, 3] x [1, 2, 3] : (tensor<5x3x7x7xbf16>, tensor<8x3x7x7xbf16>) -> tensor<5x8xf32>
  graph.output "y", %y : tensor<5x8xf32>
}

// -----

// An odd number of rows is no obstacle, and tensor cores do not multiply f32.
// CHECK-LABEL: graph.program "unchanged"
// CHECK-NOT: graph.pad
graph.program "unchanged" kind evaluate batch 197 {
  %x = graph.input "x" : tensor<197x8xbf16>
  %dw = graph.dot %x, %x batch [] x [] contract [0] x [0] : (tensor<197x8xbf16>, tensor<197x8xbf16>) -> tensor<8x8xf32>
  graph.output "dw", %dw : tensor<8x8xf32>
  %odd = graph.input "odd" : tensor<5x5xf32>
  %y = graph.dot %odd, %odd batch [] x [] contract [1] x [0] : (tensor<5x5xf32>, tensor<5x5xf32>) -> tensor<5x5xf32>
  graph.output "y", %y : tensor<5x5xf32>
}
