// What a comparison inside an attention mask says about a query and a key.
#pragma once

#include "compiler/masks/affine.h"
#include "dialects/graph/broadcasted.h"
#include "formats/plan/band.h"

namespace dtc {

/// A number for each query and one for each key, as tensors that broadcast to the scores.
struct Labels {
  graph::Broadcasted ofQuery, ofKey;
};

/// Takes parts of the mask of one attention op, whose scores have `rank` dimensions.
class ComparisonReader {
public:
  struct Bound {
    Band band;
    /// What the band applies to. Absent for the indices themselves.
    std::optional<Labels> positions;
  };

  ComparisonReader(AffineAnalysis &affine, int64_t rank)
      : affine(affine), queryDim(rank - 2), keyDim(rank - 1) {}

  /// The band in which the boolean `x` is `wanted`, as for `key > query - 4`.
  std::optional<Bound> asBand(const graph::Broadcasted &x, bool wanted);
  /// The labels that are equal exactly where `x` is `wanted`.
  std::optional<Labels> asSegments(const graph::Broadcasted &x, bool wanted) const;

  /// Whether the queries and the keys take their labels from the same rows of one tensor.
  bool isOneSequence(const Labels &labels);
  /// Whether a new segment is known to start wherever the positions do not go up by 1, as
  /// transformers finds packed documents. Then positions differ as indices do within a segment.
  bool countWithin(const Labels &positions, const Labels &segments);

private:
  /// constant + ofQuery * i + ofKey * j, plus tensors that depend on data, each with its sign.
  struct Sum {
    int64_t constant = 0, ofQuery = 0, ofKey = 0;
    llvm::SmallVector<std::pair<int64_t, graph::Broadcasted>, 2> others;
  };

  void addTo(Sum &sum, const graph::Broadcasted &x, int64_t sign);
  std::optional<Bound> whereNotNegative(const Sum &sum) const;
  std::optional<Labels> asLabels(graph::Broadcasted a, graph::Broadcasted b) const;
  /// The tensor that the labels were looked up in, as if it ran along the keys.
  graph::Broadcasted sourceOf(graph::Broadcasted labels);

  AffineAnalysis &affine;
  int64_t queryDim, keyDim;
};

/// The op that computes `x`, if it applies `function`.
graph::MapOp mapOf(mlir::Value x, graph::Function function);

} // namespace dtc
