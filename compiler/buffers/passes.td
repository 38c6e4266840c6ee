// Places in memory, and streams.

include "compiler/pass_base.td"

def AssignBuffers : ModulePass<"assign-buffers"> {
  let summary = "Gives every value a place in one arena";
  let description = [{
    The arena holds the state, then the literals, then the temporaries, which the programs share,
    and last the workspace of the target's libraries. Temporaries whose live ranges do not overlap
    may share their bytes. State is updated in place wherever its old value is no longer needed.
    Buffers have the target's alignment. Afterwards the programs are in the plan dialect.

    ```mlir
    %x = graph.input "x" : tensor<4xf32>
    %y = kernel.call @negate(%x) extents [4] : (tensor<4xf32>) -> tensor<4xf32>
    graph.output "y", %y : tensor<4xf32>
    // becomes, since %y may overwrite %x,
    %x = plan.buffer 0 : memref<4xf32>
    plan.input "x", %x ...
    plan.launch @negate(%x, %x) extents [4] ...
    plan.output "y", %x ...
    ```
  }];
  let dependentDialects = ["plan::PlanDialect"];
}

def AssignStreams : ModulePass<"assign-streams"> {
  let summary = "Moves collectives, swap-ins and swap-outs to streams of their own";
  let description = [{
    One stream waits for another only where they touch the same bytes and one of them writes.
    All streams meet at the end of a block, and before a loop or a conditional.

    ```mlir
    plan.launch @f(%x, %a) ...
    plan.collective all_reduce sum <"data" = 2> (%a) to (%a) ...
    plan.launch @f(%x, %b) ...
    plan.launch @f(%a, %c) ...
    // becomes
    plan.launch @f(%x, %a) ...
    plan.signal 0 on compute
    plan.wait 0 on communication
    plan.collective all_reduce sum <"data" = 2> (%a) to (%a) on communication ...
    plan.signal 1 on communication
    plan.launch @f(%x, %b) ...
    plan.wait 1 on compute
    plan.launch @f(%a, %c) ...
    ```
  }];
}
