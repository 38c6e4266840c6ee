#pragma once

#include "dtc/dtc.h"
#include "runtime/data/input_loader.h"
#include "runtime/executor/executor.h"

namespace dtc::api {

/// Runs one program of a plan on examples in the caller's memory.
class BatchRunner {
public:
  /// Throws an InputError unless `batch` has the same number of whole examples for each of the
  /// program's inputs. All three outlive this.
  BatchRunner(Executor &executor, const fb::ProgramT &program, const Batch &batch);

  /// Empty if the program reads no input.
  std::optional<int64_t> examples() const { return examples_; }
  /// Runs the program on `rows` examples from the `first`, and returns the elements of each output.
  /// Data that fails one of the program's checks is an InputError.
  std::vector<std::vector<double>> run(const Scalars &scalars, int64_t first, int64_t rows);

private:
  struct Source {
    data::InputLoader loader;
    const std::byte *data;
    int64_t exampleBytes;
  };

  void addSource(const fb::TensorT &input, const Batch::Array &array);

  Executor &executor_;
  const fb::ProgramT &program_;
  std::vector<Source> sources_;
  std::optional<int64_t> examples_;
};

} // namespace dtc::api
