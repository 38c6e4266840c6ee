// RUN: dtc-opt %s --split-input-file --set-target=name=cuda --form-matmuls | FileCheck %s

// GELU is known by its values: here it is spelled with a sigmoid. Its input is stored for the
// product of the gradient, which multiplies by the slope.
// CHECK: kernel.loops @[[GELU:gelu_[0-9]+]] parallel [0] sequential [] inputs 1
// CHECK: kernel.matmul @[[FORWARD:.*]] bf16 {{.*}} activation gelu unfused @[[GELU]]
// CHECK: kernel.loops @[[SLOPE:gelu_gradient_[0-9]+]] parallel [0] sequential [] inputs 2
// CHECK: kernel.matmul @[[BACKWARD:.*]] bf16 {{.*}} activation gelu_gradient unfused @[[SLOPE]]
// CHECK: %[[BOTH:.*]]:2 = kernel.call @[[FORWARD]]
// CHECK-NEXT: graph.output "h", %[[BOTH]]#1
// CHECK-NEXT: %[[DZ:.*]] = kernel.call @[[BACKWARD]](%{{.*}}, %{{.*}}, %[[BOTH]]#0)
// CHECK-NEXT: graph.output "dz", %[[DZ]]
graph.program "gelu" kind evaluate batch 4 {
  %x = graph.input "x" : tensor<4x8xbf16>
  %w = graph.input "w" : tensor<8x8xbf16>
  %product = graph.dot %x, %w batch [] x [] contract [1] x [0] : (tensor<4x8xbf16>, tensor<8x8xbf16>) -> tensor<4x8xbf16>
  %z = graph.map cast(%product) : (tensor<4x8xbf16>) -> tensor<4x8xf32>
  %linear_ = graph.constant dense<1.59576912> : tensor<f32>
  %linear = graph.broadcast %linear_ [] : tensor<f32> -> tensor<4x8xf32>
  %cubic_ = graph.constant dense<0.0713548163> : tensor<f32>
  %cubic = graph.broadcast %cubic_ [] : tensor<f32> -> tensor<4x8xf32>
  %square = graph.map mul(%z, %z) : tensor<4x8xf32>
  %bend = graph.map mul(%cubic, %square) : tensor<4x8xf32>
  %factor = graph.map add(%linear, %bend) : tensor<4x8xf32>
  %inner = graph.map mul(%z, %factor) : tensor<4x8xf32>
  %gate = graph.map logistic(%inner) : tensor<4x8xf32>
  %y = graph.map mul(%z, %gate) : tensor<4x8xf32>
  %h = graph.map cast(%y) : (tensor<4x8xf32>) -> tensor<4x8xbf16>
  graph.output "h", %h : tensor<4x8xbf16>
  %dh = graph.dot %x, %w batch [] x [] contract [1] x [0] : (tensor<4x8xbf16>, tensor<8x8xbf16>) -> tensor<4x8xbf16>
  %g = graph.map cast(%dh) : (tensor<4x8xbf16>) -> tensor<4x8xf32>
  %three_ = graph.constant dense<3.0> : tensor<f32>
  %three = graph.broadcast %three_ [] : tensor<f32> -> tensor<4x8xf32>
  %steeper = graph.map mul(%three, %bend) : tensor<4x8xf32>
  %rate = graph.map add(%linear, %steeper) : tensor<4x8xf32>
  %gated = graph.map mul(%y, %gate) : tensor<4x8xf32>
  %spread = graph.map sub(%y, %gated) : tensor<4x8xf32>
  %term = graph.map mul(%spread, %rate) : tensor<4x8xf32>
  %slope = graph.map add(%gate, %term) : tensor<4x8xf32>
  %wide = graph.map mul(%g, %slope) : tensor<4x8xf32>
  %dz = graph.map cast(%wide) : (tensor<4x8xf32>) -> tensor<4x8xbf16>
  graph.output "dz", %dz : tensor<4x8xbf16>
}

// -----

// With another constant it is another function.
// CHECK: kernel.matmul
// CHECK-NOT: activation
// CHECK: graph.map logistic
graph.program "other" kind evaluate batch 4 {
  %x = graph.input "x" : tensor<4x8xbf16>
  %w = graph.input "w" : tensor<8x8xbf16>
  %product = graph.dot %x, %w batch [] x [] contract [1] x [0] : (tensor<4x8xbf16>, tensor<8x8xbf16>) -> tensor<4x8xbf16>
  %z = graph.map cast(%product) : (tensor<4x8xbf16>) -> tensor<4x8xf32>
  %linear_ = graph.constant dense<1.59576912> : tensor<f32>
  %linear = graph.broadcast %linear_ [] : tensor<f32> -> tensor<4x8xf32>
  %cubic_ = graph.constant dense<0.0713> : tensor<f32>
  %cubic = graph.broadcast %cubic_ [] : tensor<f32> -> tensor<4x8xf32>
  %square = graph.map mul(%z, %z) : tensor<4x8xf32>
  %bend = graph.map mul(%cubic, %square) : tensor<4x8xf32>
  %factor = graph.map add(%linear, %bend) : tensor<4x8xf32>
  %inner = graph.map mul(%z, %factor) : tensor<4x8xf32>
  %gate = graph.map logistic(%inner) : tensor<4x8xf32>
  %y = graph.map mul(%z, %gate) : tensor<4x8xf32>
  %h = graph.map cast(%y) : (tensor<4x8xf32>) -> tensor<4x8xbf16>
  graph.output "h", %h : tensor<4x8xbf16>
}

// -----

// The test of ReLU's input, which its gradient needs, is made on its result.
// CHECK: kernel.matmul @[[RELU:.*]] bf16 {{.*}} activation relu unfused
// CHECK: %[[H:.*]] = kernel.call @[[RELU]]
// CHECK: %[[WIDE:.*]] = graph.map cast(%[[H]])
// CHECK: graph.map le(%[[WIDE]],
// CHECK: graph.output "h", %[[H]]
graph.program "relu" kind evaluate batch 4 {
  %x = graph.input "x" : tensor<4x8xbf16>
  %w = graph.input "w" : tensor<8x8xbf16>
  %product = graph.dot %x, %w batch [] x [] contract [1] x [0] : (tensor<4x8xbf16>, tensor<8x8xbf16>) -> tensor<4x8xbf16>
  %z = graph.map cast(%product) : (tensor<4x8xbf16>) -> tensor<4x8xf32>
  %zero_ = graph.constant dense<0.0> : tensor<f32>
  %zero = graph.broadcast %zero_ [] : tensor<f32> -> tensor<4x8xf32>
  %off = graph.map le(%z, %zero) : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xi1>
  %y = graph.map select(%off, %zero, %z) : (tensor<4x8xi1>, tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %h = graph.map cast(%y) : (tensor<4x8xf32>) -> tensor<4x8xbf16>
  graph.output "h", %h : tensor<4x8xbf16>
  %count = graph.map cast(%off) : (tensor<4x8xi1>) -> tensor<4x8xf32>
  graph.output "off", %count : tensor<4x8xf32>
}

// -----

// These rows start 6 bytes into those of their tensor, so they are copied.
// CHECK: kernel.matmul {{.*}} a [0, 8, 1]
// CHECK: %[[COPY:.*]] = graph.slice
// CHECK: kernel.call @{{.*}}(%[[COPY]],
graph.program "offset" kind evaluate batch 4 {
  %all = graph.input "x" : tensor<4x16xbf16>
  %w = graph.input "w" : tensor<8x8xbf16>
  %x = graph.slice %all from [0, 3] by [1, 1] : tensor<4x16xbf16> -> tensor<4x8xbf16>
  %y = graph.dot %x, %w batch [] x [] contract [1] x [0] : (tensor<4x8xbf16>, tensor<8x8xbf16>) -> tensor<4x8xbf16>
  graph.output "y", %y : tensor<4x8xbf16>
}
