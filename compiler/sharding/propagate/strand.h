// Follows one index, such as the heads of an attention layer, through all the ops that carry it.
#pragma once

#include "compiler/sharding/propagate/solver.h"
#include "compiler/sharding/propagate/weight_analysis.h"

namespace dtc {

/// Whether `op` does several operations for each element, as products and attention do.
bool isHeavy(mlir::Operation *op);
/// Whether `op` may as well run on the terms of its operands as on their sums, up to rounding.
bool worksOnTerms(mlir::Operation *op);

/// Ops that can run split in step with each other. It ends where its index is made or summed over,
/// and at ops that cannot be cut along it.
struct Strand {
  llvm::MapVector<mlir::Operation *, PlacementSolver::Choice> choices;

  /// Both are summed over the ops, for one rank.
  double flopsSaved() const;
  double bytesSaved() const;
  /// What it costs to finish the strand's sums, and to gather its values for the model's ops that
  /// are open and outside it.
  double bytesMoved(const PlacementSolver &solver) const;

  /// Gives the open ops their choices, unless a weight or a heavy op has one already.
  bool tryToFix(PlacementSolver &solver) const;
};

class StrandTracer {
public:
  using End = std::pair<mlir::Value, dist::SplitAttr>;
  enum class Verdict : uint8_t { Join, Skip, Abandon };
  /// Judges each op of the model that the strand reaches and that could be cut.
  using Judge = llvm::function_ref<Verdict(mlir::Operation *, const PlacementSolver::Choice &)>;

  StrandTracer(const PlacementSolver &solver, const WeightAnalysis &analysis)
      : solver(solver), analysis(analysis) {}

  /// Nothing if it is abandoned. Seeds that an earlier trace has met are skipped, so that trying
  /// every dimension of a program takes linear time.
  std::optional<Strand> trace(llvm::ArrayRef<End> seeds, Judge judge);

private:
  const PlacementSolver &solver;
  const WeightAnalysis &analysis;
  llvm::DenseSet<End> met;
};

} // namespace dtc
