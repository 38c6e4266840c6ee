// Every op parses, and prints as it is written here.
// RUN: dtc-opt %s | dtc-opt | FileCheck %s

// CHECK: graph.state @fc.weight parameter trainable : tensor<4x2xf32> {aliases = ["tied"]}
graph.state @fc.weight parameter trainable : tensor<4x2xf32> {aliases = ["tied"]}

// CHECK: graph.program "train" batch 8 {
graph.program "train" batch 8 {
  // CHECK-NEXT: graph.read @fc.weight : tensor<4x2xf32>
  %w = graph.read @fc.weight : tensor<4x2xf32>
  // CHECK-NEXT: graph.input "x" : tensor<8x2xf32>
  %x = graph.input "x" : tensor<8x2xf32>
  // CHECK-NEXT: graph.scalar "step" : tensor<i64>
  %step = graph.scalar "step" : tensor<i64>
  // CHECK-NEXT: graph.constant dense<[1, 2]> : tensor<2xi64>
  %literal = graph.constant dense<[1, 2]> : tensor<2xi64>
  // CHECK-NEXT: graph.key -3
  %key = graph.key -3
  // CHECK-NEXT: graph.iota random : tensor<8xi64>
  %counters = graph.iota random : tensor<8xi64>
  // CHECK-NEXT: graph.iota : tensor<8xi64>
  %i = graph.iota : tensor<8xi64>
  // CHECK-NEXT: graph.map add(%{{.*}}, %{{.*}}) : tensor<8xi64>
  %twice = graph.map add(%i, %i) : tensor<8xi64>
  // CHECK-NEXT: graph.map le(%{{.*}}) : (tensor<8xi64>, tensor<8xi64>) -> tensor<8xi1>
  %ok = graph.map le(%i, %twice) : (tensor<8xi64>, tensor<8xi64>) -> tensor<8xi1>
  // CHECK-NEXT: graph.check %{{.*}} "{} is too large" : tensor<8xi1>, tensor<8xi64>
  graph.check %ok, %i "{} is too large" : tensor<8xi1>, tensor<8xi64>
  // CHECK-NEXT: graph.status %{{.*}} "{} is wrong" input "x" : tensor<i64>
  graph.status %step "{} is wrong" input "x" : tensor<i64>
  // CHECK-NEXT: graph.dot %{{.*}} batch [] x [] contract [1] x [1] :
  %y = graph.dot %x, %w batch [] x [] contract [1] x [1] : (tensor<8x2xf32>, tensor<4x2xf32>) -> tensor<8x4xf32>
  // CHECK-NEXT: graph.layer "linear" %{{.*}} from %{{.*}} {weight = @fc.weight}
  %z = graph.layer "linear" %y from %x {weight = @fc.weight} : tensor<8x4xf32> from tensor<8x2xf32>
  // CHECK-NEXT: graph.barrier %{{.*}} tag 3 : tensor<8x4xf32>
  %kept = graph.barrier %z tag 3 : tensor<8x4xf32>
  // CHECK-NEXT: graph.broadcast %{{.*}} [0, 2] : tensor<8x2xf32> -> tensor<8x3x2xf32>
  %b = graph.broadcast %x [0, 2] : tensor<8x2xf32> -> tensor<8x3x2xf32>
  // CHECK-NEXT: graph.reshape %{{.*}} : tensor<8x2xf32> -> tensor<16xf32>
  %flat = graph.reshape %x : tensor<8x2xf32> -> tensor<16xf32>
  // CHECK-NEXT: graph.transpose %{{.*}} [1, 0] : tensor<8x2xf32> -> tensor<2x8xf32>
  %t = graph.transpose %x [1, 0] : tensor<8x2xf32> -> tensor<2x8xf32>
  // CHECK-NEXT: graph.slice %{{.*}} from [15] by [-2] : tensor<16xf32> -> tensor<8xf32>
  %odd = graph.slice %flat from [15] by [-2] : tensor<16xf32> -> tensor<8xf32>
  // CHECK-NEXT: graph.pad %{{.*}} at [1] by [2] : tensor<8xf32> -> tensor<16xf32>
  %spread = graph.pad %odd at [1] by [2] : tensor<8xf32> -> tensor<16xf32>
  // CHECK-NEXT: graph.concat %{{.*}} dim 0 :
  %both = graph.concat %x, %w dim 0 : (tensor<8x2xf32>, tensor<4x2xf32>) -> tensor<12x2xf32>
  // CHECK-NEXT: graph.gather %{{.*}}[%{{.*}}] batch 0 :
  %rows = graph.gather %w[%i] batch 0 : (tensor<4x2xf32>, tensor<8xi64>) -> tensor<8x2xf32>
  // CHECK-NEXT: graph.scatter %{{.*}} at %{{.*}} batch 0 :
  %sums = graph.scatter %rows at %i batch 0 : (tensor<8x2xf32>, tensor<8xi64>) -> tensor<4x2xf32>
  // CHECK-NEXT: graph.reshape
  %line = graph.reshape %x : tensor<8x2xf32> -> tensor<2x2x4xf32>
  // CHECK-NEXT: graph.convolve weight from %{{.*}}, %{{.*}} strides [1] padding [1] dilations [1] groups 2 :
  %taps = graph.convolve weight from %line, %line strides [1] padding [1] dilations [1] groups 2
      : (tensor<2x2x4xf32>, tensor<2x2x4xf32>) -> tensor<2x1x3xf32>
  // CHECK-NEXT: graph.cumsum %{{.*}} dim 1 : tensor<8x2xf32>
  %running = graph.cumsum %x dim 1 : tensor<8x2xf32>
  // CHECK-NEXT: graph.argsort %{{.*}} descending : tensor<8x2xf32> -> tensor<8x2xi64>
  %order = graph.argsort %x descending : tensor<8x2xf32> -> tensor<8x2xi64>
  // CHECK-NEXT: graph.reduce sum %{{.*}} [0, 1] : tensor<8x4xf32> -> tensor<f32>
  %loss = graph.reduce sum %z [0, 1] : tensor<8x4xf32> -> tensor<f32>
  // CHECK-NEXT: graph.count %{{.*}} [0] : tensor<8x4xf32> -> tensor<f32>
  %n = graph.count %z [0] : tensor<8x4xf32> -> tensor<f32>
  // CHECK-NEXT: graph.gradient %{{.*}} wrt %{{.*}} :
  %g = graph.gradient %loss wrt %w : (tensor<f32>, tensor<4x2xf32>) -> tensor<4x2xf32>
  // CHECK-NEXT: graph.write @fc.weight, %{{.*}} : tensor<4x2xf32>
  graph.write @fc.weight, %g : tensor<4x2xf32>
  // CHECK-NEXT: graph.output "loss", %{{.*}} : tensor<f32>
  graph.output "loss", %loss : tensor<f32>
}
