#pragma once

#include "formats/plan/shard.h"

#include <span>

namespace dtc::data {

/// Puts examples into one rank's part of one input of a program.
class InputLoader {
public:
  /// The input's rows from `batchSize` on are padding. `stored` is the type of the field in one
  /// example, which has the input's shape.
  InputLoader(const fb::TensorT &input, const Mesh &mesh, int rank, int64_t batchSize,
              std::string field, const TensorSpec &stored);

  const std::string &input() const { return input_; }
  const std::string &field() const { return field_; }
  /// Of this rank's part.
  int64_t bytes() const { return bytes_; }
  /// The rows of a batch that this rank's part holds, in ascending order and maybe repeated.
  std::vector<int64_t> batchRows() const;

  /// Writes the field of a batch's row wherever `part` holds it. Padding rows get a copy of a real
  /// one, so that the model computes nothing odd on them. Padding inside rows stays as it is.
  void place(int64_t batchRow, std::span<const std::byte> example, std::byte *part) const;

private:
  std::string input_;
  std::string field_;
  int64_t bytes_;
  DType from_;
  DType to_;
  /// A row of the batch and a local row that holds it, sorted.
  std::vector<std::pair<int64_t, int64_t>> rows_;
  /// From a whole example to a local row.
  std::vector<Stretch> stretches_;
};

} // namespace dtc::data
