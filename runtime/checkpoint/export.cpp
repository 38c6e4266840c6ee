#include "runtime/checkpoint/export.h"

#include "runtime/checkpoint/blocks.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/references.h"
#include "runtime/checkpoint/store.h"
#include "support/convert.h"
#include "support/error.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

namespace dtc {
namespace {

/// Looks for a frozen weight elsewhere in its file: under its own name, and then among all tensors
/// of its shape. The checksum decides.
void findAgain(Checkpoint &checkpoint, const std::string &name, Reference reference,
               const std::map<std::string, StoredPart> &tensors) {
  auto holdsIt = [&](const auto &tensor) {
    reference.parts = {tensor.second};
    return tensor.second.shard.shape == reference.spec.shape && isIntact(reference);
  };
  const auto named = tensors.find(name);
  if ((named != tensors.end() && holdsIt(*named)) || std::ranges::any_of(tensors, holdsIt))
    checkpoint.relocate(name, reference.parts);
}

void requireFrozenWeights(Checkpoint &checkpoint, const ExportOptions &options, Group &ranks) {
  const std::string &folder = options.frozenFolder;
  std::map<std::string, std::map<std::string, StoredPart>> tensorsByFile;
  for (auto &[name, reference] : checkpoint.references()) {
    if (!folder.empty())
      for (StoredPart &part : reference.parts)
        part.path = folder / std::filesystem::path(part.path).filename();
    checkpoint.relocate(name, reference.parts);
    if (isIntact(reference))
      continue;
    const std::string &file = reference.parts.at(0).path;
    if (std::error_code absent; options.listTensors && !tensorsByFile.contains(file) &&
                                std::filesystem::exists(file, absent))
      tensorsByFile[file] = options.listTensors(file);
    findAgain(checkpoint, name, reference, tensorsByFile[file]);
    verifyReferences({{name, *checkpoint.manifest().tensors.at(name).reference}}, ranks,
                     "name the original file's folder with --frozen-dir, or leave the frozen "
                     "weights out with --trainable");
  }
}

void requireNotReferredTo(const Checkpoint &checkpoint, const std::string &output) {
  for (const auto &[name, reference] : checkpoint.references())
    for (const StoredPart &part : reference.parts)
      if (std::error_code absent; std::filesystem::equivalent(part.path, output, absent))
        throw InputError("{}: the run's checkpoints need this file for the frozen weight '{}'; "
                         "write to another",
                         output, name);
}

std::vector<double> valuesOf(std::span<const std::byte> bytes, DType dtype) {
  std::vector<double> values(bytes.size() / bytesOf(dtype));
  convertElements(dtype, bytes.data(), DType::F64, values.data(), std::ssize(values));
  return values;
}

/// Gives a tensor of floats in the narrower type of `entry`, in which no value may become infinite.
void streamNarrowed(const std::vector<StoredPart> &parts, const TensorSpec &stored,
                    const SafetensorsWriter::Entry &entry, PartReader &reader, ByteSink sink) {
  const DType dtype = entry.second.dtype;
  std::vector<std::byte> narrow;
  streamStored(parts, stored, reader, [&](std::span<const std::byte> bytes) {
    const std::vector<double> before = valuesOf(bytes, stored.dtype);
    narrow.resize(before.size() * bytesOf(dtype));
    convertElements(stored.dtype, bytes.data(), dtype, narrow.data(), std::ssize(before));
    const std::vector<double> after = valuesOf(narrow, dtype);
    for (size_t i = 0; i < before.size(); ++i)
      if (std::isinf(after[i]) && std::isfinite(before[i]))
        throw InputError("--dtype: tensor '{}': its value {:g} is too large for {}; choose {}",
                         entry.first, before[i], nameOf(dtype),
                         stored.dtype == DType::F64 ? "f64" : "bf16 or f32");
    sink(narrow);
  });
}

} // namespace

void exportWeights(const ExportOptions &options) {
  const std::optional<DType> floats = parseDType(options.dtype);
  if (!floats || !isFloat(*floats))
    throw InputError("--dtype: expected f32, bf16, f16 or f64, but found '{}'", options.dtype);
  Checkpoint checkpoint(findCheckpoint(options.source));
  SoloGroup alone;
  checkpoint.verify(alone);
  requireNotReferredTo(checkpoint, options.output);
  if (!options.trainableOnly)
    requireFrozenWeights(checkpoint, options, alone);

  struct Output {
    SafetensorsWriter::Entry entry;
    std::string savedName;
  };
  std::vector<Output> outputs;
  for (const auto &[name, tensor] : checkpoint.manifest().tensors) {
    if (tensor.role == fb::Role::Optimizer || tensor.role == fb::Role::Carried ||
        (options.trainableOnly && !tensor.trainable))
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
  auto write = [&](std::span<const std::byte> bytes) {
    writer.write(bytes.data(), std::ssize(bytes));
  };
  for (const auto &[entry, name] : outputs) {
    const TensorSpec &stored = checkpoint.manifest().tensors.at(name).spec;
    // bf16 has the range of f32.
    if (stored.dtype != entry.second.dtype &&
        (entry.second.dtype == DType::F16 || stored.dtype == DType::F64))
      streamNarrowed(checkpoint.partsOf(name), stored, entry, reader, write);
    else
      streamStored(checkpoint.partsOf(name), entry.second, reader, write);
  }
  writer.commit();
}

} // namespace dtc
