// Rematerialisation.

include "compiler/pass_base.td"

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
