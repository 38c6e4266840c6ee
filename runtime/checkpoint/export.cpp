#include "runtime/checkpoint/export.h"

#include "runtime/checkpoint/blocks.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/references.h"
#include "runtime/checkpoint/store.h"
#include "support/error.h"

#include <algorithm>
#include <filesystem>

namespace dtc {
namespace {

void requireFrozenWeights(Checkpoint &checkpoint, const std::string &folder, Group &ranks) {
  if (!folder.empty())
    for (auto &[name, reference] : checkpoint.references()) {
      for (StoredPart &part : reference.parts)
        part.path = folder / std::filesystem::path(part.path).filename();
      checkpoint.relocate(name, reference.parts);
    }
  verifyReferences(checkpoint.references(), ranks,
                   "name the original file's folder with --frozen-dir, or leave the frozen weights "
                   "out with --trainable");
}

void requireNotReferredTo(const Checkpoint &checkpoint, const std::string &output) {
  std::vector<std::string> own = {Manifest::pathIn(checkpoint.path())};
  for (const auto &[name, file] : checkpoint.manifest().files)
    own.push_back(checkpoint.path() + "/" + name);
  for (const std::string &path : own)
    if (std::error_code absent; std::filesystem::equivalent(path, output, absent))
      throw InputError("{}: this file is a part of the checkpoint; write to another", output);
  for (const auto &[name, reference] : checkpoint.references())
    for (const StoredPart &part : reference.parts)
      if (std::error_code absent; std::filesystem::equivalent(part.path, output, absent))
        throw InputError("{}: the run's checkpoints need this file for the frozen weight '{}'; "
                         "write to another",
                         output, name);
}

} // namespace

void exportWeights(const ExportOptions &options) {
  const std::optional<DType> floats = parseDType(options.dtype);
  if (!floats || !isFloat(*floats))
    throw InputError("--dtype: expected f32, bf16, f16 or f64, but found '{}'", options.dtype);
  Checkpoint checkpoint(findCheckpoint(options.source));
  SoloGroup alone;
  checkpoint.verify(alone);
  if (!options.trainableOnly)
    requireFrozenWeights(checkpoint, options.frozenFolder, alone);
  requireNotReferredTo(checkpoint, options.output);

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
  for (const Output &output : outputs)
    streamStored(
        checkpoint.partsOf(output.savedName), output.entry.second, reader,
        [&](std::span<const std::byte> bytes) { writer.write(bytes.data(), std::ssize(bytes)); });
  writer.commit();
}

} // namespace dtc
