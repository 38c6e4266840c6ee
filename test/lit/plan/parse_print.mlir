// RUN: dtc-opt %s | dtc-opt | FileCheck %s

module attributes {plan.arena_bytes = 256} {
  kernel.matmul @square f32 batch [] m 2 n 2 k 2 a [0, 2, 1] b [0, 2, 1] c [0, 2, 1]

  // CHECK: plan.procedure @cell slots [16] {
  plan.procedure @cell slots [16] {
    // CHECK-NEXT: plan.buffer 0 slot 1 : memref<2x2xf32>
    %row = plan.buffer 0 slot 1 : memref<2x2xf32>
    %y = plan.buffer 64 : memref<2x2xf32>
    plan.copy %row to %y : memref<2x2xf32>
  }

  // CHECK: plan.program "backward" kind train batch 2 {
  plan.program "backward" kind train batch 2 {
    %rows = plan.buffer 0 : memref<4x2x2xf32>
    // CHECK: plan.repeat 4 {
    plan.repeat 4 {
      // CHECK-NEXT: plan.call @cell(%{{.*}}) offsets [48] strides [-16] : memref<4x2x2xf32>
      plan.call @cell(%rows) offsets [48] strides [-16] : memref<4x2x2xf32>
    }
  }

  // CHECK: plan.program "train" batch 2 {
  plan.program "train" batch 2 {
    // CHECK-NEXT: plan.buffer 0 : memref<2x2xf32>
    %x = plan.buffer 0 : memref<2x2xf32>
    %y = plan.buffer 64 : memref<2x2xf32>
    %n = plan.buffer 128 : memref<i64>
    %go = plan.buffer 192 : memref<i1>
    // CHECK: plan.input "x", %{{.*}} : memref<2x2xf32>
    plan.input "x", %x : memref<2x2xf32>
    // CHECK-NEXT: plan.scalar "step", %{{.*}} : memref<i64>
    plan.scalar "step", %n : memref<i64>
    // CHECK-NEXT: plan.literal %{{.*}} : memref<i1> = dense<true> : tensor<i1>
    plan.literal %go : memref<i1> = dense<true> : tensor<i1>
    // CHECK-NEXT: plan.repeat 3 counter %{{.*}} : memref<i64> {
    plan.repeat 3 counter %n : memref<i64> {
      // CHECK-NEXT: plan.launch @square(%{{.*}}) extents [1] flops 16 :
      plan.launch @square(%x, %x, %y) extents [1] flops 16 : memref<2x2xf32>, memref<2x2xf32>, memref<2x2xf32>
      // CHECK-NEXT: plan.if %{{.*}} : memref<i1> {
      plan.if %go : memref<i1> {
        // CHECK-NEXT: plan.copy %{{.*}} to %{{.*}} : memref<2x2xf32>
        plan.copy %y to %x : memref<2x2xf32>
      }
    }
    // CHECK: plan.collective all_reduce sum <"data" = 2> (%{{.*}}) to (%{{.*}}) :
    plan.collective all_reduce sum <"data" = 2> (%y) to (%y) : memref<2x2xf32> to memref<2x2xf32>
    // CHECK-NEXT: plan.output "y", %{{.*}} : memref<2x2xf32>
    plan.output "y", %y : memref<2x2xf32>
    // CHECK-NEXT: plan.check %{{.*}} "{} is wrong" input "x" : memref<i64>
    plan.check %n "{} is wrong" input "x" : memref<i64>
    // CHECK-NEXT: plan.temporary activation 64 from 0 to 2 producer 0 : tensor<2x2xf32>
    plan.temporary activation 64 from 0 to 2 producer 0 : tensor<2x2xf32>
    // CHECK-NEXT: plan.reads 1 results [0] states ["w"] inputs ["x"]
    plan.reads 1 results [0] states ["w"] inputs ["x"]
  }
}
