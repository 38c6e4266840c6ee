// RUN: dtc-opt %s --assign-streams | FileCheck %s

module attributes {plan.arena_bytes = 256} {
  kernel.matmul @square f32 batch [] m 2 n 2 k 2 a [0, 2, 1] b [0, 2, 1] c [0, 2, 1]

  // CHECK-LABEL: plan.program "train"
  // CHECK-NEXT: plan.signal 0 on compute
  plan.program "train" batch 2 {
    %w = plan.buffer 0 : memref<2x2xf32>
    %a = plan.buffer 64 : memref<2x2xf32>
    %b = plan.buffer 128 : memref<2x2xf32>
    %c = plan.buffer 192 : memref<2x2xf32>

    // Both only read w, so the collective waits for nothing but the program's start.
    // CHECK: plan.launch
    // CHECK-NEXT: plan.wait 0 on communication
    // CHECK-NEXT: plan.collective {{.*}} on communication
    // CHECK-NEXT: plan.signal 1 on communication
    plan.launch @square(%w, %w, %a) extents [1] flops 16 : memref<2x2xf32>, memref<2x2xf32>, memref<2x2xf32>
    plan.collective all_reduce sum <"data" = 2> (%w) to (%b) : memref<2x2xf32> to memref<2x2xf32>

    // The first copy overlaps with it; the second overwrites what it reads.
    // CHECK-NEXT: plan.copy
    // CHECK-NEXT: plan.signal 2 on compute
    // CHECK-NEXT: plan.wait 1 on compute
    // CHECK-NEXT: plan.copy
    plan.copy %a to %c : memref<2x2xf32>
    plan.copy %a to %w : memref<2x2xf32>

    // CHECK-NEXT: plan.wait 2 on communication
    // CHECK-NEXT: plan.collective
    // CHECK-NEXT: plan.signal 3 on communication
    // CHECK-NEXT: plan.wait 3 on compute
    // CHECK-NEXT: }
    plan.collective all_reduce sum <"data" = 2> (%c) to (%c) : memref<2x2xf32> to memref<2x2xf32>
  }
}
