// Places in memory, and streams.

include "compiler/pass_base.td"

def AssignBuffers : ModulePass<"assign-buffers"> {
  let summary = "Gives every value a place in one arena";
  let description = [{
    The arena holds the state, then the literals, then the temporaries, which the programs share.
    State is updated in place wherever its old value is no longer needed. Afterwards the programs
    are in the plan dialect. Buffers are aligned to 64 bytes, and on a GPU to 256.
  }];
  let dependentDialects = ["plan::PlanDialect"];
}

def AssignStreams : ModulePass<"assign-streams"> {
  let summary = "Moves collectives, fetches and stashes to streams of their own";
  let description = [{
    One stream waits for another only where they touch the same bytes and one of them writes.
    All streams meet at the end of a block, and before a loop or a conditional.
  }];
}
