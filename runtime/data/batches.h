#pragma once

#include "runtime/comm/group.h"
#include "runtime/data/catalog.h"

namespace dtc::data {

/// The batches of one split. What a row holds depends only on the recipe, the data, the batch's
/// number and the row's, so any thread of any rank may make any row.
class Batches {
public:
  struct Batch {
    /// The data set's rows, before any that are damaged have been replaced.
    std::vector<int64_t> rows;
    /// How many of them are real.
    int64_t count = 0;
    /// The same throughout an epoch.
    Random random{0};
    float mixWeight = 1;
  };

  /// Makes rows on one thread. It keeps the last two examples, which mixup and filler use again.
  class Maker {
  public:
    explicit Maker(const Batches &batches) : batches_(batches) {}

    /// The record lasts until the next call.
    const Record &make(const Batch &batch, int64_t row);
    /// The data set's row from which a field of that row comes.
    int64_t sourceOf(const Batch &batch, int64_t row, const std::string &field);
    /// Call this between batches.
    void forget() { recent_[0].wanted = recent_[1].wanted = -1; }

  private:
    struct Example {
      int64_t wanted = -1;
      int64_t source = -1;
      Record record;
    };

    Example &fetch(const Batch &batch, int64_t row);

    const Batches &batches_;
    std::array<Example, 2> recent_;
    size_t newest_ = 0;
    Record mixed_;
  };

  /// Readies the `wanted` fields, which the pipeline has. `catalog` outlives the batches.
  Batches(Catalog &catalog, Split split, Pipeline pipeline, const std::set<std::string> &wanted,
          int64_t batchSize, bool feedsModel = true);

  /// Evaluation cannot replace a damaged example, and each rank sees only its own rows. So if
  /// damage is skipped, the ranks first try every example between them, and drop those that fail.
  void dropDamaged(Group &ranks, int64_t threads);

  const Pipeline &pipeline() const { return pipeline_; }
  const Examples &examples() const { return examples_; }
  /// Counted from 0. Empty after the last of evaluation; training has no last.
  std::optional<Batch> operator[](int64_t number) const;

private:
  /// Evaluation draws the same numbers every time, so that its results can be compared.
  Random randomOf(int64_t epoch) const;

  Catalog &catalog_;
  bool training_;
  Pipeline pipeline_;
  Examples examples_;
  int64_t batchSize_;
};

} // namespace dtc::data
