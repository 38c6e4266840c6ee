#include "runtime/checkpoint/export.h"

#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/store.h"
#include "support/error.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fmt/format.h>

namespace dtc {
namespace {

namespace fs = std::filesystem;

std::string findCheckpoint(const std::string &source) {
  std::error_code ignored;
  if (fs::exists(Manifest::pathIn(source), ignored))
    return source;
  // A folder's own name may hold a colon.
  const size_t colon = fs::is_directory(source, ignored) ? std::string::npos : source.rfind(':');
  const std::string run = source.substr(0, colon);
  if (!fs::is_directory(run, ignored))
    throw InputError("{}: not the folder of a run; give what dtc-run had for --out", run);
  const CheckpointStore store = CheckpointStore::ofRun(run);
  const std::vector<int64_t> steps = store.steps();
  if (steps.empty())
    throw InputError("{}: the run has saved no checkpoint", store.folder());
  if (colon == std::string::npos)
    return store.pathOf(steps.back());

  const std::string choice = source.substr(colon + 1);
  const char *end = choice.data() + choice.size();
  int64_t step = 0;
  if (std::from_chars(choice.data(), end, step).ptr != end || !std::ranges::count(steps, step))
    throw InputError("{}: {}; the run has checkpoints of step {}", source,
                     choice == "best" ? "keeping the best checkpoint is not supported yet"
                                      : fmt::format("there is no checkpoint '{}'", choice),
                     fmt::join(steps, ", "));
  return store.pathOf(step);
}

/// Goes by blocks of leading rows, so that memory stays small whatever the tensor's size.
void copyTensor(const std::vector<StoredPart> &parts, const TensorSpec &spec, PartReader &reader,
                SafetensorsWriter &writer) {
  constexpr int64_t kBlockBytes = int64_t{16} << 20;
  if (spec.elements() == 0)
    return;
  const int64_t rows = spec.shape.empty() ? 1 : spec.shape[0];
  const int64_t rowBytes = spec.bytes() / rows;
  const int64_t blockRows = std::max<int64_t>(kBlockBytes / rowBytes, 1);
  std::vector<int64_t> start(spec.shape.size()), shape = spec.shape;
  std::vector<std::byte> block;
  for (int64_t row = 0; row < rows; row += blockRows) {
    const int64_t count = std::min(blockRows, rows - row);
    if (!shape.empty()) {
      start[0] = row;
      shape[0] = count;
    }
    block.resize(count * rowBytes);
    reader.read(parts, Shard::box(start, shape), spec.dtype, block.data());
    writer.write(block.data(), std::ssize(block));
  }
}

} // namespace

void exportWeights(const ExportOptions &options) {
  const std::optional<DType> floats = parseDType(options.dtype);
  if (!floats || !isFloat(*floats))
    throw InputError("--dtype: expected f32, bf16, f16 or f64, but found '{}'", options.dtype);
  Checkpoint checkpoint(findCheckpoint(options.source));
  SoloGroup alone;
  checkpoint.verify(alone);

  struct Output {
    SafetensorsWriter::Entry entry;
    std::string savedName;
  };
  std::vector<Output> outputs;
  for (const auto &[name, tensor] : checkpoint.manifest().tensors) {
    if (tensor.role == fb::Role::Optimizer || (options.trainableOnly && !tensor.trainable))
      continue;
    const TensorSpec spec{isFloat(tensor.spec.dtype) ? *floats : tensor.spec.dtype,
                          tensor.spec.shape};
    outputs.push_back({{name, spec}, name});
    for (const std::string &alias : tensor.aliases)
      outputs.push_back({{alias, spec}, name});
  }
  // With the widest elements first, every tensor is aligned for readers that map the file.
  std::ranges::stable_sort(outputs, std::greater<>(),
                           [](const Output &output) { return bytesOf(output.entry.second.dtype); });

  std::vector<SafetensorsWriter::Entry> entries;
  std::ranges::transform(outputs, std::back_inserter(entries), &Output::entry);
  SafetensorsWriter writer(options.output, entries);
  PartReader reader;
  for (const Output &output : outputs)
    copyTensor(checkpoint.partsOf(output.savedName), output.entry.second, reader, writer);
  writer.commit();
}

} // namespace dtc
