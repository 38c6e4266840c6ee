#include "frontends/torch/input_binding.h"

#include "frontends/torch/forward_pass.h"
#include "support/error.h"

using namespace mlir;
using namespace dtc::graph;

namespace dtc::torch {
namespace {

/// The tracer sets this bound on every dynamic size, needed or not.
constexpr int64_t kHabitualLeast = 2;

class SizeChecker {
public:
  SizeChecker(const Archive &archive, std::string_view batchKey)
      : archive(archive), batchKey(batchKey) {}

  void check(const std::string &name, const TensorMeta &meta, Tensor batch) {
    if (batch.shape().size() != meta.sizes.size())
      refuseShape(name, meta, batch);
    if (const Extent &rows = meta.sizes[0]; rows.isFixed() && rows.value != batch.shape()[0])
      throw InputError("{}: input '{}' was exported with a fixed batch of {}, but {} is {}; make "
                       "them equal, or export with dynamic_shapes for dimension 0 of every input",
                       archive.path, name, rows.value, batchKey, batch.shape()[0]);
    for (auto [dim, extent, size] : llvm::enumerate(meta.sizes, batch.shape())) {
      if (extent.isFixed() && extent.value != size)
        refuseShape(name, meta, batch);
      if (!extent.symbol().empty())
        bind(extent.symbol(), size,
             dim == 0 ? std::string(batchKey) : fmt::format("dimension {} of '{}'", dim, name));
    }
  }

private:
  [[noreturn]] void refuseShape(const std::string &name, const TensorMeta &meta,
                                Tensor batch) const {
    throw InputError("{}: input '{}' is {}, but was exported with shape [{}]", archive.path, name,
                     batch.str(), fmt::join(meta.shape(), ","));
  }

  void bind(const std::string &symbol, int64_t size, const std::string &what) {
    const auto &[earlier, other] = bound.try_emplace(symbol, size, what).first->second;
    if (earlier != size)
      throw InputError("{}: {} is {} and {} is {}, but the export needs them equal", archive.path,
                       what, size, other, earlier);
    auto range = archive.program.ranges.find(symbol);
    if (range == archive.program.ranges.end())
      return;
    auto [least, most] = range->second;
    bool isLow = least && *least > kHabitualLeast && size < *least;
    if (isLow || (most && size > *most))
      throw InputError("{}: {} is {}, but the export allows at {} {}; change it, or export again "
                       "with a wider range",
                       archive.path, what, size, isLow ? "least" : "most", isLow ? *least : *most);
  }

  const Archive &archive;
  std::string_view batchKey;
  /// Each symbol's value, and what gave it.
  std::map<std::string, std::pair<int64_t, std::string>> bound;
};

} // namespace

std::vector<Model::Input> inputsOf(const Archive &archive) {
  std::vector<Model::Input> inputs;
  for (const Program::Input &input : archive.program.inputs) {
    if (input.kind != Program::Kind::Data)
      continue;
    const TensorMeta &meta = archive.program.graph.tensors.at(input.value);
    if (!meta.dtype || meta.isComplex || meta.sizes.empty() || meta.isEmpty() ||
        !TensorSpec{*meta.dtype, meta.shape()}.isValid())
      throw InputError("{}: input '{}' is not a batch; every input must be a dense, real tensor "
                       "with one example in each row",
                       archive.path, input.name);
    if (llvm::is_contained(llvm::map_range(inputs, std::mem_fn(&Model::Input::name)), input.name))
      throw InputError("{}: two inputs are named '{}'; give each its own key", archive.path,
                       input.name);
    Model::Input &described = inputs.emplace_back(Model::Input{.name = input.name});
    if (llvm::all_of(llvm::drop_begin(meta.sizes), std::mem_fn(&Extent::isFixed)))
      described.example = {*meta.dtype, DimsRef(meta.shape()).drop_front().vec()};
  }
  return inputs;
}

std::map<std::string, Value> bindInputs(graph::Builder &b, const Archive &archive,
                                        const std::map<std::string, Value> &batches,
                                        std::string_view batchKey) {
  SizeChecker checker(archive, batchKey);
  std::map<std::string, Value> values;
  for (const Program::Input &input : archive.program.inputs) {
    if (input.kind != Program::Kind::Data)
      continue;
    const TensorMeta &meta = archive.program.graph.tensors.at(input.value);
    DType dtype = workingType(meta.dtype.value_or(DType::F32));
    Tensor batch(b, batches.at(input.name));
    checker.check(input.name, meta, batch);
    if (batch.isFloat() && !isFloat(dtype))
      throw InputError("{}: input '{}' is {}, but was exported as {}", archive.path, input.name,
                       batch.str(), nameOf(dtype));
    values[input.value] = convert(batch, elementTypeOf(b.getContext(), dtype));
  }
  return values;
}

} // namespace dtc::torch
