// Which row of a data set lands in which row of which batch. The mesh plays no part in it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace dtc::data {

/// The rows of a data set that serve one purpose, such as training, in the order of the file. It
/// takes no memory for each.
class Examples {
public:
  enum class Kind : uint8_t {
    Independent,
    /// Each example continues the one before, as in a text.
    Consecutive,
    /// The same, and each row of a batch must continue that row of the batch before.
    Streams,
  };

  /// All rows.
  explicit Examples(int64_t rows, Kind kind = Kind::Independent) : rows_(rows), kind_(kind) {}

  /// Moves `count` rows to the result, and not all. Any seed gets the same ones: the last of
  /// consecutive examples, or else one from each of `count` equal stretches of the file.
  Examples holdOut(int64_t count);
  /// Drops the examples at these ascending positions. Call it once.
  void exclude(std::vector<int64_t> positions);

  int64_t size() const;
  int64_t rowAt(int64_t position) const;

  /// The data set's rows for a batch of training, counted from 0. An epoch drops the rows that
  /// would not fill a batch. Without a seed there is no shuffling.
  void trainingBatch(int64_t batch, std::optional<int64_t> seed, std::span<int64_t> rows) const;
  /// The data set's rows for a batch of evaluation, and how many there are. The last of them fills
  /// what is left of the batch.
  int64_t evaluationBatch(int64_t batch, std::span<int64_t> rows) const;
  /// The position of the example in a real row of such a batch, which has `width` rows.
  int64_t evaluatedAt(int64_t batch, int64_t row, int64_t width) const;

private:
  int64_t stretchStart(int64_t stretch) const;
  int64_t heldRow(int64_t position) const;
  int64_t keptRow(int64_t position) const;

  int64_t rows_;
  Kind kind_;
  int64_t held_ = 0;
  bool areHeld_ = false;
  /// For each dropped example, how many that stay come before it.
  std::vector<int64_t> gaps_;
};

} // namespace dtc::data
