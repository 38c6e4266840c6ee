// The compiler's passes, in the order in which pipeline.cpp runs them.
#ifndef DTC_PASSES
#define DTC_PASSES

include "mlir/Pass/PassBase.td"

class ModulePass<string flag> : Pass<flag, "::mlir::ModuleOp">;

def RecognizeMasks : ModulePass<"recognize-masks"> {
  let summary = "Turns the parts of an attention mask into a band, positions and segments";
  let description = [{
    It follows the ops that compute the mask, and proves each part from them. Whatever it cannot
    prove stays in the mask, with only the dimensions along which it varies. With
    `%mask[b, i, j] = (j <= i) & (j > i - 4) & %padding[b, j]`:

    ```mlir
    graph.attention %q, %k, %v mask %mask scale 0.5
    // becomes
    %keys = graph.broadcast %padding [0, 2]
    graph.attention %q, %k, %v mask %keys scale 0.5 left 3 right 0
    ```
  }];
}

def RepeatMicroBatch : ModulePass<"repeat-micro-batch"> {
  let summary = "Makes a step of a `train` that was written for one of its micro-batches";
  let description = [{
    Gradients, metrics and the update's sums over rows are accumulated, and buffers are carried from
    one micro-batch to the next. The inputs keep their size until `accumulate`.
  }];
}

def LowerChecks : ModulePass<"lower-checks"> {
  let summary = "Turns each check into a verdict that all ranks share and that blocks the update";
  let description = [{
    A `graph.check` becomes a minimum over its elements, handed to a `graph.status`; the first bad
    row wins on any layout. Each write of a training step keeps the old value unless all checks hold.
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
  }];
}

include "compiler/precision/passes.td"

def SkipUnread : ModulePass<"skip-unread"> {
  let summary = "Computes products only at the positions that slices and gathers read";
  let description = [{
    Where only a class token leaves a transformer, its last queries and MLP are those of that
    token alone. Only the layers that a `graph.gradient` asks about keep their `graph.layer`.
  }];
}

def HoistProducts : ModulePass<"hoist-products"> {
  let summary = "Multiplies a tensor once, where a loop multiplies each of its slices by one weight";
  let description = "So a loop over a recurrent cell keeps only the products with its state.";
}

def Autodiff : ModulePass<"autodiff"> {
  let summary = "Replaces each `graph.gradient` with a backward pass";
  let description = "The new ops are in the backward phase. Afterwards there is no `graph.layer`.";
}

def Simplify : ModulePass<"simplify"> {
  let summary = "Merges equal ops, applies the ops' own rewrites, and removes what is unused";
}

def Accumulate : ModulePass<"accumulate"> {
  let summary = "Cuts `train` and `evaluate` into micro-batches";
  let description = [{
    The micro-batches are an axis of the mesh that runs in sequence: a rank's index becomes
    `graph.iteration`, and a collective `graph.accumulate`. The programs stay flat.
  }];
  let options = [
    Option<"microBatches", "micro-batches", "int64_t", "1", "Of a training step">,
    Option<"splitsGradients", "splits-gradients", "bool", "false",
           "Reduce gradients over ranks first, so that a rank accumulates only its part">,
  ];
  let dependentDialects = ["dist::DistDialect"];
}

def Recompute : ModulePass<"recompute"> {
  let summary = "Computes modules' activations again in the backward pass instead of keeping them";
  let description = [{
    Of each call of a chosen module, only what enters and what leaves it is kept. The backward pass
    uses copies of the other ops, which are in the recompute phase and start from `graph.barrier`s.
  }];
  let options = [
    ListOption<"modules", "modules", "std::string", "Globs over the classes and paths of modules">,
    Option<"all", "all", "bool", "false", "Cut the whole model into blocks">,
    ListOption<"chunks", "chunks", "int64_t", "For each glob, its stretches; 0 for one each call">,
    Option<"level", "level", "double", "-1", "From 0 to 1: choose ops by their cost">,
  ];
}

include "compiler/sharding/passes.td"

def JoinProducts : ModulePass<"join-products"> {
  let summary = "Turns a sum of many short products into one product of stacked operands";
  let description = [{
    The gradient of a recurrent weight is then one product over all time steps, and that of its
    bias one reduction.
  }];
}

def FormLoops : ModulePass<"form-loops"> {
  let summary = "Gathers what varies with the micro-batch into `graph.loop`s";
  let description = [{
    A total that later micro-batches need, such as a count of labels, gets an earlier loop. What
    does not vary is repeated inside too, unless it is small, so that it is not kept all along.
  }];
}

def FormBranches : ModulePass<"form-branches"> {
  let summary = "Gathers what is needed only under a predicate into `graph.if`s";
  let description = [{
    Collectives stay outside if ranks may disagree about the predicate, and scalars alone are not
    worth a branch. Afterwards there is no `graph.when`.
  }];
}

def ThinScatters : ModulePass<"thin-scatters"> {
  let summary = "Keeps only the rows of an embedding's gradient that were looked up";
  let description = [{
    Where a scatter leaves most rows zero, ranks exchange its entries instead of its result, and the
    update gathers from a table of the other rows. One that is added to a tensor is added last.
  }];
  let options = [Option<"compacts", "compacts", "bool", "true", "Let the update gather">];
  let dependentDialects = ["dist::DistDialect"];
}

def ChunkRows : ModulePass<"chunk-rows"> {
  let summary = "Computes logits, their loss and their gradients for a chunk of rows at a time";
  let description = [{
    The row-wise ops around a product with a wide result move into a `graph.loop`, unless a wide
    tensor is needed as a whole. If masks show that some rows add nothing to any result, the others
    come first, and the loop stops after them.
  }];
  let options = [
    Option<"mostRows", "rows", "int64_t", "0", "The most of one chunk; 0 for what suits the target">,
    Option<"gpu", "gpu", "bool", "false", "Whether the target is a GPU">,
  ];
  let dependentDialects = ["dist::DistDialect"];
}

include "compiler/fusion/passes.td"

def Schedule : ModulePass<"schedule"> {
  let summary = "Reorders ops so that less memory is live";
  let description = [{
    An op that frees more than it allocates runs as early as it can. One that allocates at least as
    much as it holds on to runs just before its first use. The rest keep their order.
  }];
}

include "compiler/schedule/passes.td"

def AssignBuffers : ModulePass<"assign-buffers"> {
  let summary = "Gives every value a place in one arena";
  let description = [{
    The arena holds the state, then the literals, then the temporaries, which the programs share.
    State is updated in place wherever its old value is no longer needed. Afterwards the programs
    are in the plan dialect. Buffers are aligned to 64 bytes, and on a GPU to 256.
  }];
  let options = [
    Option<"workspaceLimit", "workspace-limit", "int64_t", "0",
           "For a GPU: the most bytes to leave at the arena's end for libraries">,
  ];
  let dependentDialects = ["plan::PlanDialect"];
}

def AssignStreams : ModulePass<"assign-streams"> {
  let summary = "Moves collectives, fetches and stashes to streams of their own";
  let description = [{
    One stream waits for another only where they touch the same bytes and one of them writes.
    All streams meet at the end of a block, and before a loop or a conditional.
  }];
}

#endif
