// Functions, loops and branches.

include "compiler/pass_base.td"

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
