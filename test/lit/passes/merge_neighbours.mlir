// RUN: dtc-opt %s --split-input-file --set-target=name=cuda --split-reductions --fuse-loops | FileCheck %s

// The sums of columns join the kernel that reduces the rows, in 128 parts of 32 rows. Their second
// stages follow it, and share a launch.
// CHECK: kernel.loops @[[BOTH:.*]] parallel [128, 32] sequential [64] inputs 2 {
// CHECK: kernel.reduce sum
// CHECK: kernel.store_sum %{{.*}}, %out0 at 0 by [64, 0, 1]
// CHECK-NEXT: kernel.store_sum %{{.*}}, %out1 at 0 by [64, 0, 1]
// CHECK-NEXT: kernel.store %{{.*}}, %out2 at 0 by [2048, 64, 1]
graph.program "train" batch 4096 {
  // CHECK: %[[PARTS:.*]]:3 = kernel.call @[[BOTH]]
  // CHECK-NEXT: kernel.call @{{.*}}(%[[PARTS]]#0, %[[PARTS]]#1)
  // CHECK-NOT: kernel.call
  %x = graph.input "x" : tensor<4096x64xf32>
  %dy = graph.input "dy" : tensor<4096x64xf32>
  %bias = graph.reduce sum %dy [0] : tensor<4096x64xf32> -> tensor<64xf32>
  %terms = graph.map mul(%dy, %x) : tensor<4096x64xf32>
  %gain = graph.reduce sum %terms [0] : tensor<4096x64xf32> -> tensor<64xf32>
  %sum = graph.reduce sum %terms [1] : tensor<4096x64xf32> -> tensor<4096xf32>
  %sums = graph.broadcast %sum [0] : tensor<4096xf32> -> tensor<4096x64xf32>
  %dx = graph.map sub(%dy, %sums) : tensor<4096x64xf32>
  graph.output "bias", %bias : tensor<64xf32>
  graph.output "gain", %gain : tensor<64xf32>
  graph.output "dx", %dx : tensor<4096x64xf32>
}

// -----

// Rows that need the columns' totals must wait for them.
// CHECK-NOT: kernel.store_sum
// CHECK-COUNT-3: kernel.call
graph.program "train" batch 4096 {
  %x = graph.input "x" : tensor<4096x64xf32>
  %total = graph.reduce sum %x [0] : tensor<4096x64xf32> -> tensor<64xf32>
  %totals = graph.broadcast %total [1] : tensor<64xf32> -> tensor<4096x64xf32>
  %shares = graph.map div(%x, %totals) : tensor<4096x64xf32>
  %sum = graph.reduce sum %shares [1] : tensor<4096x64xf32> -> tensor<4096xf32>
  graph.output "sum", %sum : tensor<4096xf32>
}

// -----

// Two readers of one tensor become one kernel, although something else runs between them.
// CHECK: graph.program "train" batch 8
graph.program "train" batch 8 {
  // CHECK: %[[HALVES:.*]]:2 = kernel.call
  // CHECK-NEXT: graph.barrier %[[HALVES]]#0
  // CHECK-NOT: kernel.call
  %gate = graph.input "gate" : tensor<8x16xf32>
  %dy = graph.input "dy" : tensor<8x16xf32>
  %first = graph.map mul(%dy, %gate) : tensor<8x16xf32>
  %used = graph.barrier %first tag 1 : tensor<8x16xf32>
  %second = graph.map div(%dy, %gate) : tensor<8x16xf32>
  graph.output "first", %used : tensor<8x16xf32>
  graph.output "second", %second : tensor<8x16xf32>
}

// -----

// A product that is only transposed is computed by the kernel that transposes.
// CHECK: kernel.loops @{{.*}} parallel [16, 8] sequential [] inputs 2 {
// CHECK-NOT: kernel.loops
// CHECK: graph.program
graph.program "train" batch 8 {
  %x = graph.input "x" : tensor<8x16xf32>
  %y = graph.input "y" : tensor<8x16xf32>
  %product = graph.map mul(%x, %y) : tensor<8x16xf32>
  %turned = graph.transpose %product [1, 0] : tensor<8x16xf32> -> tensor<16x8xf32>
  graph.output "turned", %turned : tensor<16x8xf32>
}

// -----

// A mask is not stored for a kernel that loads what it follows from.
// CHECK: graph.program "train" batch 4
graph.program "train" batch 4 {
  // CHECK: kernel.call {{.*}} -> tensor<4x16xf32>
  // CHECK-NOT: xi1
  %x = graph.input "x" : tensor<4x16xf32>
  %zero = graph.input "zero" : tensor<f32>
  %zeros = graph.broadcast %zero [] : tensor<f32> -> tensor<4x16xf32>
  %mask = graph.map gt(%x, %zeros) : (tensor<4x16xf32>, tensor<4x16xf32>) -> tensor<4x16xi1>
  %y = graph.map select(%mask, %x, %zeros) : (tensor<4x16xi1>, tensor<4x16xf32>, tensor<4x16xf32>) -> tensor<4x16xf32>
  %dy = graph.barrier %y tag 1 : tensor<4x16xf32>
  %terms = graph.map mul(%dy, %x) : tensor<4x16xf32>
  %dx = graph.map select(%mask, %terms, %zeros) : (tensor<4x16xi1>, tensor<4x16xf32>, tensor<4x16xf32>) -> tensor<4x16xf32>
  graph.output "dx", %dx : tensor<4x16xf32>
}
