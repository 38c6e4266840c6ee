// The rows of a batch: checks, evaluation and micro-batches.

include "compiler/pass_base.td"

def RepeatMicroBatch : ModulePass<"repeat-micro-batch"> {
  let summary = "Makes a step of a `train` that was written for one of its micro-batches";
  let description = [{
    Gradients, metrics and the update's sums over rows are accumulated, and buffers are carried from
    one micro-batch to the next. The inputs keep their size until `accumulate`.
  }];
}

def LowerChecks : ModulePass<"lower-checks"> {
  let summary = "Turns each check into a status that all ranks share and that blocks the update";
  let description = [{
    A `graph.check` becomes a minimum over its elements, handed to a `graph.status`; the first bad
    row wins on any layout. Each write of a training step gets the predicate that all checks hold.
  }];
}

def TotalMetrics : ModulePass<"total-metrics"> {
  let summary = "Makes evaluation return each metric over all the batches so far";
  let description = [{
    Each reduction over the rows that a scalar output of `evaluate` comes from gets a `transient`
    state, which the first batch sets and the others add to. The output is computed from those.

    ```mlir
    %rmse = sqrt(%sum / %count)
    // becomes, in f64
    %rmse = sqrt((@sum + %sum) / (@count + %count))
    ```
  }];
}

def MaskRows : ModulePass<"mask-rows"> {
  let summary = "Makes evaluation ignore the rows that only fill up the last batch";
  let description = [{
    Every reduction over the rows sees its identity in place of those past the scalar `rows`.
    Afterwards no program has a `graph.count`. Evaluation's random draws are also given the
    positions that their rows have in the whole set.

    An op that moves values between rows, such as a slice of the batch, cannot be masked. The
    program gets the place of the first as `mixes_rows`, and the runtime tests whether it does harm.
  }];
}

def Accumulate : ModulePass<"accumulate"> {
  let summary = "Cuts `train` and `evaluate` into micro-batches";
  let description = [{
    The micro-batches are an axis of the mesh that runs in sequence: a rank's index becomes
    `graph.iteration`, and a collective `graph.accumulate`. No loop is formed yet.

    ```mlir
    %g = graph.reduce sum %x [0] : tensor<8x4xf32> -> tensor<4xf32>
    // becomes, for two micro-batches
    %term = graph.reduce sum %current_rows [0] : tensor<4x4xf32> -> tensor<4xf32>
    %g = graph.accumulate sum %term : tensor<4xf32>
    ```
  }];
  let options = [Option<"microBatches", "micro-batches", "int64_t", "1", "Of a training step">];
  let dependentDialects = ["dist::DistDialect"];
}
