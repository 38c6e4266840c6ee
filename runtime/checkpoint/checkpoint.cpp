#include "runtime/checkpoint/checkpoint.h"

#include "support/error.h"

#include <set>

namespace dtc {

void Checkpoint::verify(Group &ranks) const {
  int index = 0;
  for (const auto &[name, expected] : manifest_.files) {
    if (index++ % ranks.size() != ranks.rank())
      continue;
    const InputFile file(path_ + "/" + name);
    if (file.size() != expected.bytes)
      throw InputError("{}: byte {}: the checkpoint is {}: this file should have {} bytes",
                       file.path(), std::min(file.size(), expected.bytes),
                       file.size() < expected.bytes ? "truncated" : "damaged", expected.bytes);
    if (checksumOf(file) != expected.checksum)
      throw InputError("{}: bytes 0 to {}: the checkpoint is damaged: this file's checksum does "
                       "not match the manifest's",
                       file.path(), file.size());
  }
  ranks.barrier();
}

std::vector<StoredPart> Checkpoint::partsOf(const std::string &name) {
  const Manifest::Tensor &tensor = manifest_.tensors.at(name);
  std::vector<StoredPart> parts;
  for (const Manifest::Part &part : tensor.parts) {
    const std::string path = path_ + "/" + part.file;
    if (!headers_.contains(part.file))
      headers_[part.file] = readSafetensorsHeader(InputFile(path));
    const auto stored = headers_[part.file].find(name);
    const TensorSpec expected{tensor.spec.dtype, part.shard.shape};
    if (stored == headers_[part.file].end() || stored->second.spec != expected)
      throw InputError("{}: tensor '{}': the manifest says that this file holds {} of it, but it "
                       "does not",
                       path, name, expected.str());
    parts.push_back(
        {path, stored->second.offset, expected.dtype, part.shard, part.shard.strides()});
  }
  return parts;
}

void Checkpoint::requireSameState(const fb::PlanT &plan) const {
  auto mismatch = [&](const std::string &name, std::string_view cause) {
    return InputError("{}: tensor '{}': {}; a run resumes only with the same model and optimizer",
                      Manifest::pathIn(path_), name, cause);
  };
  std::set<std::string> wanted;
  for (const auto &state : plan.state) {
    if (state->role == fb::Role::Constant)
      continue;
    const std::string &name = state->tensor->name;
    const TensorSpec spec = specOf(*state->tensor);
    const auto saved = manifest_.tensors.find(name);
    if (saved == manifest_.tensors.end())
      throw mismatch(name, "the plan needs it, but the checkpoint lacks it");
    if (saved->second.spec != spec)
      throw mismatch(name, fmt::format("it is {} in the checkpoint, but {} in the plan",
                                       saved->second.spec.str(), spec.str()));
    wanted.insert(name);
  }
  for (const auto &saved : manifest_.tensors)
    if (!wanted.contains(saved.first))
      throw mismatch(saved.first, "the checkpoint has it, but the plan does not");
}

void Checkpoint::load(Executor &executor) {
  requireSameState(executor.plan());
  verify(executor.ranks());
  PartReader reader;
  for (const auto &state : executor.plan().state)
    if (state->role != fb::Role::Constant)
      reader.load(partsOf(state->tensor->name), *state->tensor, executor);
}

} // namespace dtc
