#include "runtime/run/array_batches.h"

#include <algorithm>

namespace dtc {

ArrayBatches::ArrayBatches(const fb::ProgramT &program, const Mesh &mesh, int rank,
                           const std::map<std::string, HostArray> &arrays)
    : program_(program) {
  for (const auto &input : program.inputs) {
    const auto found = arrays.find(input->name);
    if (found == arrays.end())
      throw InputError("batch: input '{}': missing, but the model reads it", input->name);
    const TensorSpec given = countExamples(*input, found->second);
    inputs_.push_back(
        {data::InputLoader(*input, mesh, rank, program.batch_size, input->name, given),
         static_cast<const std::byte *>(found->second.data), given.bytes()});
  }
  if (examples() == 0)
    throw InputError("batch: it has no examples");
}

TensorSpec ArrayBatches::countExamples(const fb::TensorT &input, const HostArray &array) {
  auto error = [&](const std::string &cause) {
    return InputError("batch: input '{}': {}", input.name, cause);
  };
  if (array.dtype > DType::F64 || array.count < 0 || (array.data == nullptr && array.count > 0))
    throw error("not a valid array");
  const TensorSpec wanted{toDType(input.dtype), {input.shape.begin() + 1, input.shape.end()}};
  TensorSpec given{array.dtype, wanted.shape};
  if (!canStandFor(given.dtype, wanted.dtype))
    throw error(fmt::format("the model takes {}, and converting from {} could change values",
                            nameOf(wanted.dtype), nameOf(given.dtype)));
  if (given.elements() == 0)
    return given;
  if (array.count % given.elements() != 0)
    throw error(fmt::format("{} elements are not whole examples of {}", array.count, wanted.str()));
  const int64_t examples = array.count / given.elements();
  if (examples_.value_or(examples) != examples)
    throw error(fmt::format("it has {} examples, but '{}' has {}", examples,
                            inputs_.back().loader.input(), *examples_));
  examples_ = examples;
  return given;
}

int64_t ArrayBatches::firstExampleOf(int64_t batch) const {
  const int64_t size = program_.batch_size, batches = (examples() + size - 1) / size;
  return batch % batches * size;
}

void ArrayBatches::prepareFilled(int64_t batch, std::optional<int64_t> filler) {
  first_ = firstExampleOf(batch);
  filler_ = filler;
}

void ArrayBatches::load(size_t input, std::byte *part) {
  const auto &[loader, data, exampleBytes] = inputs_[input];
  std::vector<int64_t> own = loader.batchRows();
  own.erase(std::ranges::unique(own).begin(), own.end());
  for (const int64_t row : own) {
    if (const std::optional<int64_t> example = first_ + row < examples() ? first_ + row : filler_)
      loader.place(row, std::span(data + *example * exampleBytes, exampleBytes), part);
    else
      loader.place(row, std::vector<std::byte>(exampleBytes), part);
  }
}

std::optional<std::string> ArrayBatches::placeOfRow(int64_t batch, int64_t row,
                                                    const std::string &input) const {
  const int64_t example = firstExampleOf(batch) + row;
  if (input.empty() || example >= examples())
    return std::nullopt;
  return fmt::format("batch: input '{}', row {}", input, example);
}

} // namespace dtc
