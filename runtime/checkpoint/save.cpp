#include "runtime/checkpoint/checkpoint.h"
#include "support/error.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

namespace dtc {
namespace {

namespace fs = std::filesystem;

std::string fileOfRank(int rank) { return fmt::format("rank-{:05}.safetensors", rank); }

/// What `rank` saves of the state: nothing that a lower rank has too, and no padding.
std::optional<Shard> savedShard(const fb::StateT &state, const Mesh &mesh, int rank) {
  if (state.role == fb::Role::Constant || !holdsFirstCopy(*state.tensor, mesh, rank))
    return std::nullopt;
  Shard shard = Shard::of(*state.tensor, mesh, rank).compact();
  if (shard.elements() == 0)
    return std::nullopt;
  return shard;
}

/// Minus infinity alone is no sign of trouble: models use it to mask a logit for good.
bool hasDiverged(const std::vector<std::byte> &floats) {
  bool diverged = false;
  for (size_t at = 0; at < floats.size(); at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &floats[at], sizeof value);
    diverged |= !(value < HUGE_VALF);
  }
  return diverged;
}

std::optional<Manifest::File> writeOwnFile(const Executor &executor, const std::string &folder,
                                           int64_t step) {
  const int rank = executor.ranks().rank();
  std::vector<const fb::StateT *> saved;
  std::vector<SafetensorsWriter::Entry> entries;
  for (const auto &state : executor.plan().state)
    if (const std::optional<Shard> shard = savedShard(*state, executor.mesh(), rank)) {
      saved.push_back(state.get());
      entries.push_back({state->tensor->name, {toDType(state->tensor->dtype), shard->shape}});
    }
  if (saved.empty())
    return std::nullopt;

  SafetensorsWriter writer(folder + "/" + fileOfRank(rank), entries);
  for (const fb::StateT *state : saved) {
    const std::vector<std::byte> part = executor.readPart(*state->tensor);
    if (state->trainable && state->tensor->dtype == fb::DType::F32 && hasDiverged(part))
      throw RunError("step {}: parameter '{}' is not finite after the update, so the step was not "
                     "saved; a lower learning rate may help",
                     step, state->tensor->name);
    writer.write(part.data(), std::ssize(part));
  }
  writer.commit();
  return Manifest::File{writer.fileBytes(), writer.checksum()};
}

std::map<std::string, Manifest::Tensor> describeState(const fb::PlanT &plan, const Mesh &mesh) {
  std::map<std::string, Manifest::Tensor> tensors;
  for (const auto &state : plan.state) {
    if (state->role == fb::Role::Constant)
      continue;
    Manifest::Tensor &tensor = tensors[state->tensor->name];
    tensor = {specOf(*state->tensor), state->role, state->trainable, state->aliases};
    for (int rank = 0; rank < mesh.ranks(); ++rank)
      if (std::optional<Shard> shard = savedShard(*state, mesh, rank))
        tensor.parts.push_back({fileOfRank(rank), std::move(*shard)});
  }
  return tensors;
}

} // namespace

void saveCheckpoint(const Executor &executor, const std::string &path, const Position &position,
                    const std::string &recipe) {
  Group &ranks = executor.ranks();
  const std::string unfinished = unfinishedName(path);
  std::error_code error;
  if (ranks.rank() == 0) {
    fs::remove_all(unfinished, error);
    if (fs::create_directories(unfinished, error); error)
      throw RunError("{}: cannot create the folder: {}", unfinished, error.message());
  }
  ranks.barrier();

  const Manifest::File own =
      writeOwnFile(executor, unfinished, position.step).value_or(Manifest::File{});
  const std::vector<std::string> files =
      ranks.gather({reinterpret_cast<const char *>(&own), sizeof own});
  if (ranks.rank() == 0) {
    Manifest manifest{position, recipe, {}, describeState(executor.plan(), executor.mesh())};
    for (int rank = 0; rank < ranks.size(); ++rank) {
      Manifest::File file;
      std::memcpy(&file, files[rank].data(), sizeof file);
      if (file.bytes > 0)
        manifest.files[fileOfRank(rank)] = file;
    }
    manifest.write(unfinished);
    if (fs::rename(unfinished, path, error); error)
      throw RunError("{}: cannot write: {}", path, error.message());
    syncFolder(fs::absolute(path).parent_path());
  }
  ranks.barrier();
}

} // namespace dtc
