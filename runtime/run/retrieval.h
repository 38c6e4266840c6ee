#pragma once

#include "formats/recipe/recipe.h"
#include "runtime/comm/group.h"
#include "runtime/run/metrics.h"

namespace dtc {

/// Ranks, for each example of a set, its own key among all keys by their likeness to its query.
/// With labels, all keys of its label are its own, and the best of them counts. Every rank holds
/// all keys and a share of the queries.
class Retrieval {
public:
  /// `metric` outlives this. Queries and keys have `width` elements.
  Retrieval(const Recipe::Eval::Metric &metric, int64_t examples, int64_t width, Group &ranks);

  /// Takes the next examples. Every rank is given all of them. `labels` is empty if there are none.
  void add(std::span<const double> queries, std::span<const double> keys,
           std::span<const double> labels);
  /// Every rank calls this, once.
  Metrics finish() const;

private:
  void store(std::span<const double> row, float *target, int64_t stride) const;
  struct Match {
    int64_t key;
    float score;

    /// A tie goes to the earlier key and NaN to the other one, so a model whose outputs have
    /// collapsed or diverged does no better than chance.
    bool beats(Match other) const {
      return score > other.score || (score == other.score && key < other.key);
    }
  };

  bool isOwn(int64_t query, int64_t key) const;
  int64_t exampleOf(int64_t query) const { return query * ranks_.size() + ranks_.rank(); }
  /// Calls `visit(query, match)` for all keys and each of the queries from `first` to `end`.
  template <typename Visit>
  void forEachMatch(int64_t first, int64_t end, Visit visit) const;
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
  std::vector<double> labels_;
};

} // namespace dtc
