// The backward pass.

include "compiler/pass_base.td"

def Autodiff : ModulePass<"autodiff"> {
  let summary = "Replaces each `graph.gradient` with a backward pass";
  let description = "The new ops are in the backward phase. Afterwards there is no `graph.layer`.";
}
