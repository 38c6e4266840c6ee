// The graph.state that stands for each of an archive's parameters, buffers and constants.
#pragma once

#include "dialects/graph/graph.h"
#include "frontends/torch/archive/archive.h"

namespace dtc::torch {

class StateTable {
public:
  /// Declares the tensors of the archive that is trained, before `init`. Tied names share a state.
  void declare(const Archive &archive, graph::ProgramOp init, bool hasWeightsFile);
  /// Declares the constants of an archive for evaluation. Its weights are the trained archive's.
  void declareForEvaluation(const Archive &archive, const Archive &trained, graph::ProgramOp init);

  /// Throws an InputError if the state, which training changes, shares part of its memory with
  /// another tensor. In PyTorch that one would change too.
  void requireOwnMemory(const Archive &trained, graph::StateOp state) const;

  /// Null for a tensor without elements.
  graph::StateOp find(const Archive &archive, const std::string &name) const;

private:
  std::map<std::pair<const Archive *, std::string>, graph::StateOp> states;
  /// What findOverlaps gave for the archive that is trained.
  std::map<std::string, std::string> overlaps;
};

} // namespace dtc::torch
