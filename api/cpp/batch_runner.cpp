#include "api/cpp/batch_runner.h"

#include "support/convert.h"
#include "support/error.h"

#include <algorithm>

namespace dtc::api {
namespace {

static_assert(static_cast<DType>(ElementType::F64) == DType::F64);

InputError explain(const FailedCheck &failed, int64_t first, int64_t rows) {
  const fb::CheckT &check = *failed.check;
  const std::string cause =
      failed.cause + (check.source.empty() ? "" : fmt::format(" (checked at {})", check.source));
  if (check.input.empty() || failed.row < 0 || failed.row >= rows)
    return InputError("{}", cause);
  return InputError("batch: input '{}', row {}: {}", check.input, first + failed.row, cause);
}

} // namespace

BatchRunner::BatchRunner(Executor &executor, const fb::ProgramT &program, const Batch &batch)
    : executor_(executor), program_(program) {
  for (const auto &input : program.inputs) {
    const auto found = batch.arrays().find(input->name);
    if (found == batch.arrays().end())
      throw InputError("batch: input '{}': missing, but the model reads it", input->name);
    addSource(*input, found->second);
  }
}

void BatchRunner::addSource(const fb::TensorT &input, const Batch::Array &array) {
  auto error = [&](const std::string &cause) {
    return InputError("batch: input '{}': {}", input.name, cause);
  };
  if (array.type > ElementType::F64 || (array.data == nullptr && array.count > 0))
    throw error("not a valid array");
  const TensorSpec wanted{toDType(input.dtype), {input.shape.begin() + 1, input.shape.end()}};
  const TensorSpec given{static_cast<DType>(array.type), wanted.shape};
  if (!isLossless(given.dtype, wanted.dtype) && !(isFloat(given.dtype) && isFloat(wanted.dtype)))
    throw error(fmt::format("the model takes {}, and converting from {} could change values",
                            nameOf(wanted.dtype), nameOf(given.dtype)));
  if (const auto count = static_cast<int64_t>(array.count); given.elements() > 0) {
    if (count % given.elements() != 0)
      throw error(fmt::format("{} elements are not whole examples of {}", count, wanted.str()));
    const int64_t examples = count / given.elements();
    if (examples_.value_or(examples) != examples)
      throw error(fmt::format("it has {} examples, but '{}' has {}", examples,
                              sources_.back().loader.input(), *examples_));
    examples_ = examples;
  }
  sources_.push_back({data::InputLoader(input, executor_.mesh(), executor_.ranks().rank(),
                                        program_.batch_size, input.name, given),
                      static_cast<const std::byte *>(array.data), given.bytes()});
}

std::vector<std::vector<double>> BatchRunner::run(const Scalars &scalars, int64_t first,
                                                  int64_t rows) {
  executor_.start(program_, scalars, [&](size_t input, std::byte *part) {
    const Source &source = sources_[input];
    std::vector<int64_t> own = source.loader.batchRows();
    own.erase(std::ranges::unique(own).begin(), own.end());
    for (const int64_t row : own) {
      // A batch that is not full is filled up with a real example.
      const std::byte *example =
          source.data + (first + (row < rows ? row : 0)) * source.exampleBytes;
      source.loader.place(row, std::span(example, source.exampleBytes), part);
    }
  });
  Results results = executor_.finish();
  if (results.failed)
    throw explain(*results.failed, first, rows);
  return std::move(results.outputs);
}

} // namespace dtc::api
