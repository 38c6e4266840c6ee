#pragma once

#include "runtime/data/dataset.h"
#include "runtime/plan/shard.h"

#include <span>

namespace dtc {

/// Reads one rank's part of one input of a program from a field of a data set.
class InputLoader {
public:
  /// Throws an InputError unless the field exists, has the input's shape, and has a type that
  /// converts to the input's without loss or from float to float.
  InputLoader(const fb::TensorT &input, const Mesh &mesh, int rank, const Dataset &dataset,
              std::string field);

  const std::string &input() const { return input_; }
  const std::string &field() const { return field_; }
  const fb::Span &span() const { return span_; }

  /// Fills `target`, which has the size of span(). `rows` are the data set's rows for the whole
  /// batch. Padding rows get a copy of the first, so that the model computes nothing odd on them.
  void load(std::span<const int64_t> rows, std::byte *target);

private:
  const Dataset *dataset_;
  std::string input_;
  std::string field_;
  fb::Span span_;
  DType from_;
  DType to_;
  /// For each local row, the row of the batch that it holds.
  std::vector<int64_t> batchRows_;
  /// From a whole example to a local row.
  std::vector<Stretch> stretches_;
  bool rowsHavePadding_;
  std::vector<std::byte> example_;
};

} // namespace dtc
