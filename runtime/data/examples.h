// Which row of a data set lands in which row of which batch. The mesh plays no part in it.
#pragma once

#include "runtime/data/dataset.h"

#include <span>

namespace dtc {

/// The rows of a data set that serve one purpose, such as training, in the order of the file.
class Examples {
public:
  /// All rows.
  explicit Examples(std::shared_ptr<Dataset> dataset);

  /// Moves `count` rows, scattered over the file, to the result. Any seed gets the same ones.
  Examples holdOut(int64_t count);

  Dataset &dataset() const { return *dataset_; }
  int64_t size() const;

  /// The data set's rows for a step of training, counted from 1. An epoch drops the rows that
  /// would not fill a batch. Without a seed there is no shuffling.
  void trainingBatch(int64_t step, std::optional<int64_t> seed, std::span<int64_t> rows) const;
  /// The data set's rows for the examples from `first` on, and how many there are. The last
  /// example fills what is left of the batch.
  int64_t evaluationBatch(int64_t first, std::span<int64_t> rows) const;

private:
  int64_t rowAt(int64_t position) const { return rows_ ? (*rows_)[position] : position; }

  std::shared_ptr<Dataset> dataset_;
  /// Absent for all rows.
  std::optional<std::vector<int64_t>> rows_;
};

} // namespace dtc
