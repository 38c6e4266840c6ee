// Batches of examples that are in the caller's memory.
#pragma once

#include "runtime/data/input_loader.h"
#include "runtime/run/batch_source.h"

#include <map>

namespace dtc {

/// Elements in row-major order, in host memory that somebody else owns.
struct HostArray {
  DType dtype = DType::F32;
  const void *data = nullptr;
  int64_t count = 0;
};

/// Every rank has all the examples, and loads its own rows of them. The batches repeat, so the
/// examples of one batch serve for any step.
class ArrayBatches final : public BatchSource {
public:
  /// Throws an InputError unless `arrays` has the same number of whole examples, at least one, for
  /// each of the program's inputs. The program and the elements outlive this.
  ArrayBatches(const fb::ProgramT &program, const Mesh &mesh, int rank,
               const std::map<std::string, HostArray> &arrays);

  const fb::ProgramT &program() const override { return program_; }
  /// One batch, if the program reads no input.
  int64_t examples() const override { return examples_.value_or(program_.batch_size); }
  void prepare(int64_t batch) override { prepareFilled(batch, firstExampleOf(batch)); }
  void prepareFilled(int64_t batch, std::optional<int64_t> filler) override;
  void load(size_t input, std::byte *part) override;
  std::optional<std::string> placeOfRow(int64_t batch, int64_t row,
                                        const std::string &input) const override;
  std::string placeOfBatch(int64_t /*step*/) const override { return "batch"; }

private:
  struct Input {
    data::InputLoader loader;
    const std::byte *data;
    int64_t exampleBytes;
  };

  /// Returns the type of one example in the array.
  TensorSpec countExamples(const fb::TensorT &input, const HostArray &array);
  int64_t firstExampleOf(int64_t batch) const;

  const fb::ProgramT &program_;
  std::vector<Input> inputs_;
  std::optional<int64_t> examples_;
  /// Of the batch that is prepared.
  int64_t first_ = 0;
  std::optional<int64_t> filler_;
};

} // namespace dtc
