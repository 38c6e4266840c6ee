// RUN: dtc-opt %s --split-input-file --verify-diagnostics

module {
  plan.program "train" batch 4 {
    // expected-error @+1 {{needs a module with plan.arena_bytes}}
    %x = plan.buffer 0 : memref<4xf32>
  }
}

// -----

module attributes {plan.arena_bytes = 128} {
  plan.program "train" batch 4 {
    // expected-error @+1 {{needs an offset that is a multiple of 64}}
    %x = plan.buffer 4 : memref<4xf32>
  }
}

// -----

module attributes {plan.arena_bytes = 128} {
  plan.program "train" batch 4 {
    // expected-error @+1 {{ends past the arena's 128 bytes}}
    %x = plan.buffer 64 : memref<17xf32>
  }
}

// -----

module attributes {plan.arena_bytes = 128} {
  plan.program "train" batch 4 {
    %x = plan.buffer 0 : memref<4xf32>
    // expected-error @+1 {{needs a dense value of its buffer's type}}
    plan.literal %x : memref<4xf32> = dense<1.0> : tensor<3xf32>
  }
}

// -----

module attributes {plan.arena_bytes = 128} {
  plan.program "train" batch 4 {
    %x = plan.buffer 0 : memref<4xf32>
    // expected-error @+1 {{needs the same number of buffers for each extent}}
    plan.launch @fill(%x) extents [4, 4] flops 0 : memref<4xf32>
  }
}

// -----

module attributes {plan.arena_bytes = 128} {
  plan.program "train" batch 4 {
    %x = plan.buffer 0 : memref<4xf32>
    // expected-error @+1 {{names no kernel: @fill}}
    plan.launch @fill(%x) extents [4] flops 0 : memref<4xf32>
  }
}
