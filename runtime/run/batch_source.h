// Where a run gets its batches: from the data that a recipe names, or from the caller's memory.
#pragma once

#include "formats/plan/plan_generated.h"
#include "support/convert.h"
#include "support/error.h"

#include <optional>

namespace dtc {

/// The elements of each output of a program, for one batch.
using Outputs = std::vector<std::vector<double>>;

/// Whether a caller or a file may give elements of the type `given` where `wanted` is needed: if no
/// value can change, or from float to float.
inline bool canStandFor(DType given, DType wanted) {
  return isLossless(given, wanted) || (isFloat(given) && isFloat(wanted));
}

/// A batch cannot be read, or the model refuses one of its values. All ranks throw this together,
/// and the batch has changed no state, so they can still save.
class BadBatch : public InputError {
public:
  using InputError::InputError;
};

/// Numbered batches for one program of the plan. In training the numbers count from the start of
/// the data and go on across epochs. In evaluation they start at 0, and cover each example once.
class BatchSource {
public:
  virtual ~BatchSource() = default;

  virtual const fb::ProgramT &program() const = 0;
  /// In the whole set, on all ranks together.
  virtual int64_t examples() const = 0;

  /// Makes a batch ready for `load`. Throws an InputError if this rank cannot read its rows.
  virtual void prepare(int64_t batch) = 0;
  /// Likewise for the last batch of an evaluation, but the rows that fill it up are copies of the
  /// example at position `filler`, or zeros.
  virtual void prepareFilled(int64_t batch, std::optional<int64_t> filler) = 0;
  /// Writes this rank's part of one of the program's inputs. It is called once for each.
  virtual void load(size_t input, std::byte *part) = 0;

  /// For a message: where a row of a batch came from, as far as it feeds `input`. Nothing if there
  /// is no such row or input.
  virtual std::optional<std::string> placeOfRow(int64_t batch, int64_t row,
                                                const std::string &input) const = 0;
  /// Likewise for the whole batch of a step.
  virtual std::string placeOfBatch(int64_t step) const = 0;
};

} // namespace dtc
