// The order of kernels and transfers.

include "compiler/pass_base.td"

def Schedule : ModulePass<"schedule"> {
  let summary = "Reorders ops so that less memory is live";
  let description = [{
    An op that frees more than it allocates runs as early as it can. One that allocates at least as
    much as it keeps alive runs just before its first use. The rest keep their order.

    ```mlir
    %big = kernel.call @expand(%x) ... -> tensor<1024xf32>
    %y = kernel.call @other(%x) ...
    %s = kernel.call @sum(%big) ... -> tensor<f32>
    // becomes, so that the live range of %big ends before @other,
    %big = kernel.call @expand(%x) ...
    %s = kernel.call @sum(%big) ...
    %y = kernel.call @other(%x) ...
    ```
  }];
}

def BucketCollectives : ModulePass<"bucket-collectives"> {
  let summary = "Merges neighbouring collectives of one kind that are small or serve one layer";
  let description = [{
    ```mlir
    %a2 = dist.collective all_reduce sum <"data" = 2> (%a) ...
    %b2 = dist.collective all_reduce sum <"data" = 2> (%b) ...
    // becomes
    %a2, %b2 = dist.collective all_reduce sum <"data" = 2> (%a, %b) ...
    ```
  }];
  let options = [
    Option<"bucketBytes", "bucket-bytes", "int64_t", "262144",
           "The most that a bucket holds of several layers">,
    Option<"allowance", "allowance", "int64_t", "-1",
           "As for overlap. A bucket of one layer holds at most half of it">,
  ];
}

def Offload : ModulePass<"offload"> {
  let summary = "Keeps state and long-lived values in offload memory between their uses";
  let description = [{
    Offloaded state is marked `plan.offloaded` and has its `plan.offset`. It is swapped in before
    its uses and swapped out once its new value exists, and no program reads or writes it
    afterwards. Each tensor is updated as soon as its gradient is complete, a large one piece by
    piece.

    ```mlir
    %m = graph.read @momentum : tensor<64xf32>
    %new = kernel.call @step(%m, %g) ...
    graph.write @momentum, %new : tensor<64xf32>
    // becomes
    %m = transfer.swap_in 0 : tensor<64xf32>
    %new = kernel.call @step(%m, %g) ...
    transfer.swap_out %new to 0 : tensor<64xf32>
    ```
  }];
  let options = [
    Option<"optimizer", "optimizer", "bool", "false", "The optimizer's state">,
    Option<"parameters", "parameters", "bool", "false",
           "Parameters, and gradients that wait for the update">,
    Option<"activations", "activations", "bool", "false", "What waits for the backward pass">,
    Option<"pieceBytes", "piece-bytes", "int64_t", "4194304", "Of each tensor of a large update">,
  ];
  let dependentDialects = ["plan::PlanDialect", "transfer::TransferDialect"];
}

def Overlap : ModulePass<"overlap"> {
  let summary = "Starts collectives and swap-ins early, and awaits collectives and swap-outs late";
  let description = [{
    The most bytes live at once grow by at most half of `allowance`. The other half is for buckets.

    ```mlir
    %y = kernel.call @layer(%x, %w1) ...
    %w2 = dist.collective all_gather <"data" = 2> (%shard) ...
    %z = kernel.call @layer(%y, %w2) ...
    // becomes, so that the gather runs during the first layer,
    %w2 = dist.collective all_gather <"data" = 2> (%shard) ...
    %y = kernel.call @layer(%x, %w1) ...
    %z = kernel.call @layer(%y, %w2) ...
    ```
  }];
  let options = [
    Option<"allowance", "allowance", "int64_t", "-1",
           "Bytes to spend on overlap; if negative, a share of the program's peak">,
  ];
  let dependentDialects = ["transfer::TransferDialect"];
}

def HoistConditions : ModulePass<"hoist-conditions"> {
  let summary = "Computes the predicates of branches and the limits of loops first in their block";
  let description = [{
    The host can then read them while a GPU works on what lies between. A condition that needs a
    product, a region or offloaded state stays where it is. The pass also runs before fusion, where
    it puts a barrier after each condition, so that no kernel computes one together with later work.
    It does nothing unless the target reads conditions early.
  }];
}
