// Sharding. mesh.cpp runs propagation and partitioning once for each axis of the mesh.

include "compiler/pass_base.td"

def AssignOwners : ModulePass<"assign-owners"> {
  let summary = "Gives each job of an optimizer, such as a block of Shampoo, to the ranks that run it";
  let description = [{
    Every rank gets equally many entries of a stack, and those with the least work so far get the
    fewest blank ones. A `fraction` above 1 is a number of ranks. The stack's states take the new length,
    and so do the ops that treat its entries one by one. Afterwards there is no
    `dist.stack`, `dist.unstack` or `dist.jobs`, and the scalars `ranks` and `data_ranks` are constants.

    ```mlir
    %stack = dist.stack %a of <group 0, cost 64, fraction 0.0> : (tensor<3x4xf32>) -> tensor<4x4xf32>
    // becomes, for two ranks
    %all = graph.concat %a, %zeros dim 0
    %slots = graph.gather %all[%order] batch 0  // 0, 2 for one rank, and 1 and the blank for the other
    %stack = graph.distribute %slots : tensor<4x4xf32>
    ```
  }];
  let options = [
    Option<"ranks", "ranks", "int64_t", "1", "All the ranks of the job">,
    Option<"dataRanks", "data-ranks", "int64_t", "1", "Those that hold different rows">,
  ];
}

def FindExperts : ModulePass<"find-experts"> {
  let summary = "Pins the parameters that are stacks of experts, unless the user has pinned some";
  let description = "They are those with a dimension that a layer's input and output have too.";
  let options = [Option<"warns", "warns", "bool", "false", "Warns if there are none">];
  let dependentDialects = ["dist::DistDialect"];
}

def PropagatePlacements : ModulePass<"propagate-placements"> {
  let summary = "Decides where every value lies along one axis of the mesh";
  let description = [{
    The options describe the axis. Each of its seeds in turn makes a few decisions, and the rest follows
    from the ops' factors. Afterwards each operand arrives as its op needs it, if need be by
    `dist.reshard`. The body of a function is placed once, for all its calls.

    | Seed | Decides |
    |---|---|
    | `inputs`, `input-runs` | The inputs are split along `input-dim`; rows by their groups, or in plain runs |
    | `experts` | The ops between the experts' weights and their gradients are split by expert |
    | `sums`, `gradient-sums` | Linear ops of the model, or of its backward pass, work on pending sums |
    | `layers` | Hidden units, heads and vocabularies are split, with their weights |
    | `gradients` | The backward pass splits what the update wants split |
    | `sequence` | The ops between split layers are split along the sequence |
    | `pins` | State is split as `dist.pins` say |
    | `zero` | The remaining state is split as the ZeRO stage says |
    | `accumulators` | From stage 2, gradients are accumulated in parts |
    | `job-slices`, `job-results` | How stacks of jobs travel to their owners and back |

    ```mlir
    %x = graph.input "x" : tensor<8x4xf32>
    %g = graph.reduce sum %x [0] : tensor<8x4xf32> -> tensor<4xf32>
    graph.write @total, %g : tensor<4xf32>
    // becomes, with seeds=inputs,zero
    %x = graph.input "x" {dist.placement = #rows} : tensor<8x4xf32>
    %terms = graph.reduce sum %x [0] {dist.placement = #pending} : tensor<8x4xf32> -> tensor<4xf32>
    %g = dist.reshard %terms : tensor<4xf32> from #pending to #dist.replicated
    graph.write @total, %g : tensor<4xf32>
    ```
  }];
  let options = [
    Option<"axisName", "axis", "std::string", "\"data\"", "The name of the axis">,
    Option<"ranks", "ranks", "int64_t", "1", "Ranks along the axis">,
    Option<"inputDim", "input-dim", "int64_t", "0", "The dimension of the inputs that it splits, or -1">,
    Option<"zero", "zero", "int64_t", "0", "The ZeRO stage of its ranks">,
    ListOption<"pins", "pins", "std::string", "The kinds of pins that it honours, the strongest first">,
    ListOption<"seeds", "seeds", "std::string", "Its seeds, the strongest first">,
    Option<"warns", "warns", "bool", "false", "Warns if no weight is split">,
  ];
  let dependentDialects = ["dist::DistDialect"];
}

def Partition : ModulePass<"partition"> {
  let summary = "Rewrites placed programs into the one that every rank runs";
  let description = [{
    Types become local, reshards become collectives, and padding is masked wherever it would enter a
    reduction. Afterwards no placement is left.

    ```mlir
    %g = dist.reshard %terms : tensor<4xf32> from #pending to #dist.replicated
    // becomes
    %g = dist.collective all_reduce sum <"data" = 2> (%terms) : (tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let dependentDialects = ["dist::DistDialect"];
}

def ReportCopies : ModulePass<"report-copies"> {
  let summary = "Warns of each source line for which a split tensor is gathered whole";
  let description = "Afterwards there is no `dist.forced`.";
  let options = [Option<"leastBytes", "least-bytes", "int64_t", "16384", "Smaller copies pass">];
}
