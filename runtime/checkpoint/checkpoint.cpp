#include "runtime/checkpoint/checkpoint.h"

#include "runtime/checkpoint/blocks.h"

#include <set>

namespace dtc {
namespace {

/// Whether only one side need have a tensor. If it is the plan, `init` has given it a value.
bool isOptional(const std::string &name, fb::Role role, Restore what) {
  if (what == Restore::Model)
    return role == fb::Role::Optimizer || role == fb::Role::Carried;
  return what == Restore::ForNewRun &&
         (role == fb::Role::Carried || name == "optimizer/loss_scale" ||
          name == "optimizer/good_steps");
}

/// The checkpoint's tensor from which a state gets its value, or nothing.
std::optional<std::string> sourceOf(const fb::StateT &state, Restore what) {
  const std::string &name = state.tensor->name;
  if (state.role == fb::Role::Copy)
    return state.master;
  if (!Manifest::holds(state.role) ||
      (what == Restore::Model && isOptional(name, state.role, what)))
    return std::nullopt;
  return name;
}

} // namespace

void Checkpoint::verifyFile(const std::string &name, const Manifest::File &expected) const {
  const InputFile file(path_ + "/" + name);
  if (file.size() != expected.bytes)
    throw InputError("{}: byte {}: the checkpoint is {}: this file should have {} bytes",
                     file.path(), std::min(file.size(), expected.bytes),
                     file.size() < expected.bytes ? "truncated" : "damaged", expected.bytes);
  if (checksumOf(file) != expected.checksum)
    throw InputError("{}: bytes 0 to {}: the checkpoint is damaged: this file's checksum does not "
                     "match the manifest's",
                     file.path(), file.size());
}

void Checkpoint::verify(Group &ranks) const {
  std::string damage;
  try {
    int index = 0;
    for (const auto &[name, expected] : manifest_.files)
      if (index++ % ranks.size() == ranks.rank())
        verifyFile(name, expected);
  } catch (const InputError &error) {
    damage = error.what();
  }
  for (const std::string &message : ranks.gather(damage))
    if (!message.empty())
      throw InputError("{}", message);
}

References Checkpoint::references() const {
  References references;
  for (const auto &[name, tensor] : manifest_.tensors)
    if (tensor.reference)
      references[name] = *tensor.reference;
  return references;
}

void Checkpoint::relocate(const std::string &name, std::vector<StoredPart> parts) {
  manifest_.tensors.at(name).reference.value().parts = std::move(parts);
}

std::vector<StoredPart> Checkpoint::partsOf(const std::string &name) {
  const Manifest::Tensor &tensor = manifest_.tensors.at(name);
  if (tensor.reference)
    return tensor.reference->parts;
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

void Checkpoint::requireStateOf(const fb::PlanT &plan, Restore what) const {
  auto mismatch = [&](const std::string &name, std::string_view cause) {
    return InputError("{}: tensor '{}': {}; {}", Manifest::pathIn(path_), name, cause,
                      what == Restore::Everything
                          ? "a run resumes only with the same model and optimizer"
                      : what == Restore::Model
                          ? "the checkpoint is of another model"
                          : "--from needs the same model and optimizer. To take the weights "
                            "alone, export them with `dtc weights` and name them in model.weights");
  };
  std::set<std::string> wanted;
  for (const auto &state : plan.state) {
    const std::string &name = state->tensor->name;
    if (!Manifest::holds(state->role) || isOptional(name, state->role, what))
      continue;
    const TensorSpec spec = specOf(*state->tensor);
    const auto saved = manifest_.tensors.find(name);
    if (saved == manifest_.tensors.end())
      throw mismatch(name, "the plan needs it, but the checkpoint lacks it");
    const TensorSpec &found = saved->second.spec;
    const bool converts = saved->second.reference || (isFloat(found.dtype) && isFloat(spec.dtype));
    if (found.shape != spec.shape || (found.dtype != spec.dtype && !converts))
      throw mismatch(name, fmt::format("it is {} in the checkpoint, but {} in the plan",
                                       found.str(), spec.str()));
    wanted.insert(name);
  }
  for (const auto &[name, tensor] : manifest_.tensors)
    if (!wanted.contains(name) && !isOptional(name, tensor.role, what))
      throw mismatch(name, "the checkpoint has it, but the plan does not");
}

void Checkpoint::load(Executor &executor, Restore what) {
  requireStateOf(executor.plan(), what);
  PartReader reader;
  for (const auto &state : executor.plan().state) {
    const std::optional<std::string> source = sourceOf(*state, what);
    const auto saved = source ? manifest_.tensors.find(*source) : manifest_.tensors.end();
    // Carried state of another shape belongs to other batches, and keeps its first value.
    if (saved != manifest_.tensors.end() && saved->second.spec.shape == state->tensor->shape)
      loadState(executor, *state, partsOf(*source), reader);
  }
}

} // namespace dtc
