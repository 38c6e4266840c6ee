#pragma once

#include "frontends/recipe/recipe.h"
#include "runtime/comm/group.h"
#include "runtime/train/metrics.h"

namespace dtc {

/// Ranks, for each example of a set, its own key among all keys by their likeness to its query.
/// Every rank holds all keys and a share of the queries.
class Retrieval {
public:
  /// `metric` outlives this. Queries and keys have `width` elements.
  Retrieval(const Recipe::Eval::Metric &metric, int64_t examples, int64_t width, Group &ranks);

  /// Takes the next examples. Every rank is given all of them.
  void add(std::span<const double> queries, std::span<const double> keys);
  /// Every rank calls this, once.
  Metrics finish() const;

private:
  void store(std::span<const double> row, float *target, int64_t stride) const;
  std::vector<int64_t> rankOwnQueries() const;

  const Recipe::Eval::Metric &metric_;
  int64_t examples_;
  int64_t width_;
  Group &ranks_;
  int64_t added_ = 0;
  /// Those of the examples rank, rank + size, and so on.
  std::vector<float> queries_;
  /// In tiles of [width, kTile].
  std::vector<float> keys_;
};

} // namespace dtc
