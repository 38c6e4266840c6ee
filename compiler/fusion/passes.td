// The passes of fusion, in the order in which they run.

def ExpandPrimitives : Pass<"expand-primitives", "::mlir::ModuleOp"> {
  let summary = "Rewrites the primitives that have no kernel form in terms of those that do";
  let description = [{
    Afterwards there is no convolution, sort or running sum, and each `graph.dot` is an f32 product
    of matrices. Other products have become multiplications and sums.
  }];
  let dependentDialects = ["::dtc::kernel::KernelDialect"];
}

def FormMatmuls : Pass<"form-matmuls", "::mlir::ModuleOp"> {
  let summary = "Turns each graph.dot into a call of a kernel.matmul";
  let description = [{
    Views of the operands and transposes of the result become strides. An operand that no strides
    describe is left to be copied.
  }];
  let dependentDialects = ["::dtc::kernel::KernelDialect"];
}

def SplitReductions : Pass<"split-reductions", "::mlir::ModuleOp"> {
  let summary = "Reduces in two stages where one would leave threads without work";
}

def FuseLoops : Pass<"fuse-loops", "::mlir::ModuleOp"> {
  let summary = "Gathers the remaining primitives into calls of kernel.loops";
  let description = [{
    Afterwards the only primitives are `graph.reshape`, `graph.barrier` and `graph.constant`.
    Ops of other dialects stay as they are, and nothing is fused across them.
  }];
  let dependentDialects = ["::dtc::kernel::KernelDialect"];
}

def BatchCalls : Pass<"batch-calls", "::mlir::ModuleOp"> {
  let summary = "Merges the update's independent calls of each kernel";
}
