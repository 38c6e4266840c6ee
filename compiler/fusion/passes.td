// Fusion, in the order in which its passes run.

include "compiler/pass_base.td"

def MergeSiblings : ModulePass<"merge-siblings"> {
  let summary = "Makes one product of those that share an activation, where that saves traffic";
  let description = [{
    Their other operands and their biases are concatenated, and their results become slices. It runs
    after sharding and on each region by itself, so no state and no collective changes.

    ```mlir
    %q = graph.dot %x, %wq ... -> tensor<2048x2xf32>
    %k = graph.dot %x, %wk ... -> tensor<2048x3xf32>
    // becomes
    %w = graph.concat %wq, %wk ... -> tensor<5x8xf32>
    %all = graph.dot %x, %w ... -> tensor<2048x5xf32>
    %q = graph.slice %all from [0, 0] ... -> tensor<2048x2xf32>
    %k = graph.slice %all from [0, 2] ... -> tensor<2048x3xf32>
    ```
  }];
}

def FormConvolutions : ModulePass<"form-convolutions"> {
  let summary = "Gives convolutions to the target's kernels, and keeps images with their channels last";
  let description = [{
    A convolution becomes calls of a `kernel.convolution`, or products and loops where those are
    better. The runtime's own kernels get a blocked weight. cuDNN gets channels and groups that are
    padded to the sizes that its tensor-core kernels take. The transposes between one convolution
    and the next sink through the ops there, and cancel.

    ```mlir
    %y = graph.convolve output from %x, %w ... -> tensor<2x4x10xf32>
    %r = graph.map tanh(%y) : tensor<2x4x10xf32>
    %z = graph.convolve output from %r, %v ... -> tensor<2x6x10xf32>
    // becomes, with the ops that rearrange the weights left out,
    %x2 = graph.transpose %x [0, 2, 1] ... -> tensor<2x10x3xf32>
    %y2 = kernel.call @convolution_0(%x2, %w2) ... -> tensor<2x10x4xf32>
    %r2 = graph.map tanh(%y2) : tensor<2x10x4xf32>
    %z2 = kernel.call @convolution_1(%r2, %v2) ... -> tensor<2x10x6xf32>
    %z = graph.transpose %z2 [0, 2, 1] ... -> tensor<2x6x10xf32>
    ```
  }];
  let options = [Option<"tf32", "tf32", "bool", "false", "Let tensor cores round operands to TF32">];
  let dependentDialects = ["::dtc::kernel::KernelDialect"];
}

def FormAttention : ModulePass<"form-attention"> {
  let summary = "Turns attention into calls of a kernel.attention, where the target has one for it";
  let description = [{
    Views of the operands become strides, and so do the transposes and the concatenation that the
    results go through. For cuDNN, masks become a bias, dropout becomes a tensor, and long sequences
    go in chunks of queries.
  }];
  let options = [
    Option<"deterministic", "deterministic", "bool", "true", "Plan for equal bits on each run">,
    Option<"queriesAtOnce", "queries-at-once", "int64_t", "0",
           "Over all heads, how many may have their scores in a GPU's memory; 0 to choose">];
  let dependentDialects = ["::dtc::kernel::KernelDialect"];
}

def ExpandAttention : ModulePass<"expand-attention"> {
  let summary = "Rewrites attention as products, for a bounded number of queries at a time";
  let options = [Option<"rows", "rows", "int64_t", "256", "The queries of one chunk">];
}

def FormDecompositions : ModulePass<"form-decompositions"> {
  let summary = "Turns each graph.decompose into a call of a kernel.decomposition";
  let dependentDialects = ["::dtc::kernel::KernelDialect"];
}

def ExpandPrimitives : ModulePass<"expand-primitives"> {
  let summary = "Rewrites the primitives that have no kernel form in terms of those that do";
  let description = [{
    Afterwards there is no convolution, sort or running sum, and each `graph.dot` is an f32 product
    of matrices. Other products have become multiplications and sums.
  }];
  let options = [
    Option<"mixedPrecision", "mixed-precision", "bool", "false",
           "Also expand the f32 products that are too small to be worth a launch on the target">
  ];
  let dependentDialects = ["::dtc::kernel::KernelDialect"];
}

def PadProducts : ModulePass<"pad-products"> {
  let summary = "Pads the products that are for tensor cores, until their rows are aligned";
  let description = [{
    Afterwards each such product has a layout in which all contiguous rows start and end at multiples
    of 16 bytes. The ops between products, and what loops carry, work on the padded tensors too, so
    that these are not copied. State and collectives keep their shapes, and no value changes. The pass
    does nothing for a target without tensor cores.

    ```mlir
    %y = graph.dot %x, %w ... : (tensor<4x8xbf16>, tensor<10x8xbf16>) -> tensor<4x10xf32>
    // becomes
    %wider = graph.pad %w ... -> tensor<16x8xbf16>
    %all = graph.dot %x, %wider ... -> tensor<4x16xf32>
    %y = graph.slice %all ... -> tensor<4x10xf32>
    ```
  }];
  let options = [Option<"tf32", "tf32", "bool", "false", "Products in f32 are for tensor cores too">];
}

def FormMatmuls : ModulePass<"form-matmuls"> {
  let summary = "Turns each graph.dot into a call of a kernel.matmul";
  let description = [{
    Views of the operands and transposes of the result become strides. An operand that no strides
    describe is left to be copied. A product takes in a bias that would need a kernel of its own,
    and a gradient that it is added to, if that is in memory by then.

    With tensor cores, an operand is also copied if its offset or strides do not suit them. If the
    target's library can, a product of 16 bits takes in a bias too, and a ReLU, a tanh GELU or the
    gradient of that GELU.

    ```mlir
    %t = graph.transpose %w [1, 0] : tensor<4x2xf32> -> tensor<2x4xf32>
    %y = graph.dot %x, %t ... : (tensor<8x2xf32>, tensor<2x4xf32>) -> tensor<8x4xf32>
    // becomes
    kernel.matmul @matmul_0 f32 batch [] m 8 n 4 k 2 a [0, 2, 1] b [0, 1, 2] c [0, 4, 1]
    %y = kernel.call @matmul_0(%x, %w) extents [1] ...
    ```
  }];
  let options = [Option<"tf32", "tf32", "bool", "false", "Let tensor cores round operands to TF32">];
  let dependentDialects = ["::dtc::kernel::KernelDialect"];
}

def SplitScatters : ModulePass<"split-scatters"> {
  let summary = "Scatters in two stages, so that an index that repeats is not a long serial sum";
  let description = [{
    Segments of the entries are summed by index side by side, and then added to the rows in order.
    Afterwards a row takes about the square root of the number of entries in turn, at most. The pass
    does nothing unless the target asks for it.
  }];
}

def SplitReductions : ModulePass<"split-reductions"> {
  let summary = "Reduces in two stages where one would leave threads without work";
  let description = [{
    ```mlir
    %s = graph.reduce sum %x [0] : tensor<65536xf32> -> tensor<f32>
    // becomes
    %parts = graph.reshape %x : tensor<65536xf32> -> tensor<8x8192xf32>
    %sums = graph.reduce sum %parts [1] : tensor<8x8192xf32> -> tensor<8xf32>
    %s = graph.reduce sum %sums [0] : tensor<8xf32> -> tensor<f32>
    ```
  }];
}

def ShiftVariances : ModulePass<"shift-variances"> {
  let summary = "Lets a variance that is summed in parts share its pass over a tensor with the mean";
  let description = [{
    Each part sums the distances from one of its own elements, and their squares. Only the small
    second stage then needs the mean, and a large mean costs no accuracy.
  }];
}

def RotateCalls : ModulePass<"rotate-calls"> {
  let summary = "Moves the first kernel of a block to the end of the block before, where it can fuse";
  let description = [{
    It applies to each stage whose calls form a chain. The last call of such a chain is inlined.

    ```mlir
    %h0, %x = graph.enter
    %e = graph.map exp(%x)
    ...
    graph.suspend %h0 (%y)
    // becomes
    %h0, %x, %e = graph.enter
    ...
    %next = graph.map exp(%y)
    graph.suspend %h0 (%y, %next)
    ```
  }];
}

def FuseLoops : ModulePass<"fuse-loops"> {
  let summary = "Gathers the remaining primitives into calls of kernel.loops";
  let description = [{
    Afterwards the only primitives are `graph.reshape`, `graph.barrier` and `graph.constant`. Ops of
    other dialects stay as they are, and nothing is fused across them. If the target asks for it,
    neighbouring kernels that read the same tensors are merged too.

    ```mlir
    %e = graph.map exp(%x) : tensor<6x4xf32>
    %s = graph.reduce sum %e [1] : tensor<6x4xf32> -> tensor<6xf32>
    // becomes
    kernel.loops @exp_sum_0 parallel [6] sequential [4] inputs 1 {
    ^bb0(%in0: memref<?xf32>, %out0: memref<?xf32>):
      %0 = kernel.load %in0 at 0 by [4, 1] : memref<?xf32>
      %1 = kernel.apply exp(%0) : (f32) -> f32
      %2 = kernel.reduce sum %1 : f32
      kernel.store %2, %out0 at 0 by [1, 0] : memref<?xf32>
    }
    %s = kernel.call @exp_sum_0(%x) extents [6] : (tensor<6x4xf32>) -> tensor<6xf32>
    ```
  }];
  let dependentDialects = ["::dtc::kernel::KernelDialect"];
}

def BatchCalls : ModulePass<"batch-calls"> {
  let summary = "Merges the update's independent calls of each kernel";
  let description = [{
    ```mlir
    %a2 = kernel.call @step(%a) extents [4] ...
    %b2 = kernel.call @step(%b) extents [6] ...
    // becomes
    %a2, %b2 = kernel.call @step(%a, %b) extents [4, 6] ...
    ```
  }];
}
