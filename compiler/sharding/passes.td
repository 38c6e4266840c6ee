// Sharding. mesh.cpp runs these once for each axis of the mesh.

include "compiler/pass_base.td"

def FindExperts : ModulePass<"find-experts"> {
  let summary = "Pins the parameters that are stacks of experts, unless the user has pinned some";
  let description = "They are those with a dimension that a layer's input and output have too.";
  let dependentDialects = ["dist::DistDialect"];
}

def SplitWeights : ModulePass<"split-weights"> {
  let summary = "Decides where every value lies along the tensor axis";
  let description = [{
    Indices that run through weights, such as hidden units, heads and vocabularies, are split where
    that moves few bytes for the arithmetic that it saves, and as `dist.pins` say. The ops in between
    are split along the sequence. The batch's rows are left to the other axes. Afterwards each
    operand arrives as its op needs it, if need be by `dist.reshard`.
  }];
  let options = [Option<"ranks", "ranks", "int64_t", "2", "Ranks along the axis">];
  let dependentDialects = ["dist::DistDialect"];
}

def PropagatePlacements : ModulePass<"propagate-placements"> {
  let summary = "Decides where every value lies along an axis that splits the batch";
  let description = [{
    Inputs are split by rows, and state as `dist.pins` and the ZeRO stage say. Everything else
    follows from the ops' factors. Afterwards each operand arrives as its op needs it, if need be by
    `dist.reshard`.
  }];
  let options = [
    Option<"axisName", "axis", "std::string", "\"data\"", "The name of the axis">,
    Option<"ranks", "ranks", "int64_t", "1", "Ranks along the axis">,
    Option<"zero", "zero", "int64_t", "0", "The ZeRO stage">,
    Option<"experts", "experts", "bool", "false", "The ranks hold different experts">,
    Option<"replicas", "replicas", "bool", "false", "The ranks hold copies of all other state">,
  ];
  let dependentDialects = ["dist::DistDialect"];
}

def Partition : ModulePass<"partition"> {
  let summary = "Rewrites placed programs into the one that every rank runs";
  let description = [{
    Types become local, reshards become collectives, and padding is masked wherever it would enter a
    reduction. Afterwards no placement is left.
  }];
  let dependentDialects = ["dist::DistDialect"];
}

def ReportCopies : ModulePass<"report-copies"> {
  let summary = "Warns of each source line for which a split tensor is gathered whole";
  let description = "Afterwards there is no `dist.forced`.";
  let options = [Option<"leastBytes", "least-bytes", "int64_t", "16384", "Smaller copies pass">];
}
