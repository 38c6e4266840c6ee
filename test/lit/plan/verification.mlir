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

// -----

module attributes {plan.arena_bytes = 128} {
  plan.procedure @cell slots [16] {
    // expected-error @+1 {{needs a procedure with a slot 2}}
    %x = plan.buffer 0 slot 2 : memref<4xf32>
  }
  plan.program "train" batch 4 {
    %x = plan.buffer 0 : memref<4xf32>
  }
}

// -----

module attributes {plan.arena_bytes = 128} {
  plan.procedure @cell slots [16] {
    // expected-error @+1 {{ends past the slot's 16 bytes}}
    %x = plan.buffer 0 slot 1 : memref<5xf32>
  }
  plan.program "train" batch 4 {
    %x = plan.buffer 0 : memref<4xf32>
  }
}

// -----

module attributes {plan.arena_bytes = 128} {
  plan.procedure @cell slots [16] {
    %x = plan.buffer 0 slot 1 : memref<4xf32>
    // expected-error @+1 {{may call only an earlier procedure}}
    plan.call @cell(%x) strides [0] : memref<4xf32>
  }
  plan.program "train" batch 4 {
    %x = plan.buffer 0 : memref<4xf32>
  }
}

// -----

module attributes {plan.arena_bytes = 128} {
  plan.procedure @cell slots [16] {
  }
  plan.program "train" batch 4 {
    %x = plan.buffer 0 : memref<4xf32>
    // expected-error @+1 {{needs to bind 1 slots}}
    plan.call @cell(%x) strides [0, 0] : memref<4xf32>
  }
}

// -----

module attributes {plan.arena_bytes = 128} {
  plan.procedure @cell slots [16] {
  }
  plan.program "train" batch 4 {
    %x = plan.buffer 0 : memref<4xf32>
    // expected-error @+1 {{has a stride outside a repeat}}
    plan.call @cell(%x) strides [16] : memref<4xf32>
  }
}

// -----

module attributes {plan.arena_bytes = 128} {
  plan.procedure @cell slots [16] {
  }
  plan.program "train" batch 4 {
    %x = plan.buffer 0 : memref<4xf32>
    plan.repeat 9 {
      // expected-error @+1 {{moves slot 1 out of its memory}}
      plan.call @cell(%x) strides [16] : memref<4xf32>
    }
  }
}
