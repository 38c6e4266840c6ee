#include "runtime/checkpoint/saver.h"

#include "runtime/checkpoint/blocks.h"
#include "runtime/launch/job.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

namespace dtc {
namespace {

namespace fs = std::filesystem;

std::string fileOfRank(int rank) { return fmt::format("rank-{:05}.safetensors", rank); }

/// Minus infinity alone is no sign of trouble: models use it to mask a logit for good.
bool hasDiverged(std::span<const std::byte> floats) {
  bool diverged = false;
  for (size_t at = 0; at < floats.size(); at += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &floats[at], sizeof value);
    diverged |= !(value < HUGE_VALF);
  }
  return diverged;
}

} // namespace

Saver::Saver(const Executor &executor, CheckpointStore store, References references, int64_t keep)
    : executor_(executor), store_(std::move(store)), references_(std::move(references)),
      keep_(keep) {
  std::vector<SafetensorsWriter::Entry> entries;
  for (const auto &state : executor.plan().state)
    if (const std::optional<Shard> shard = savedShard(*state, executor.ranks().rank())) {
      ownState_.push_back(state.get());
      entries.push_back({state->tensor->name, {toDType(state->tensor->dtype), shard->shape}});
      ownBytes_ += entries.back().second.bytes();
    }
  if (!entries.empty())
    ownHeader_ = SafetensorsWriter::headerOf(entries);
  ownBytes_ += std::ssize(ownHeader_);
}

std::optional<Shard> Saver::savedShard(const fb::StateT &state, int rank) const {
  if (!Manifest::holds(state.role) || references_.contains(state.tensor->name) ||
      !holdsFirstCopy(*state.tensor, executor_.mesh(), rank))
    return std::nullopt;
  Shard shard = Shard::of(*state.tensor, executor_.mesh(), rank).compact();
  if (shard.elements() == 0)
    return std::nullopt;
  return shard;
}

void Saver::streamOwnFile(int64_t step, FunctionRef<void(std::string_view)> sink) const {
  sink(ownHeader_);
  for (const fb::StateT *state : ownState_)
    streamState(executor_, *state, [&](std::span<const std::byte> bytes) {
      if (state->trainable && state->tensor->dtype == fb::DType::F32 && hasDiverged(bytes))
        throw LastingError("step {}: parameter '{}' is not finite after the update, so the step "
                           "was not saved; a lower learning rate may help",
                           step, state->tensor->name);
      sink({reinterpret_cast<const char *>(bytes.data()), bytes.size()});
    });
}

std::map<std::string, Manifest::File> Saver::gatherFiles(const Manifest::File &own) const {
  std::map<std::string, Manifest::File> files;
  int rank = 0;
  for (const std::string &bytes :
       executor_.ranks().gather({reinterpret_cast<const char *>(&own), sizeof own})) {
    Manifest::File file;
    std::memcpy(&file, bytes.data(), sizeof file);
    if (file.bytes > 0)
      files[fileOfRank(rank)] = file;
    ++rank;
  }
  return files;
}

Manifest Saver::describe(const Progress &progress,
                         std::map<std::string, Manifest::File> files) const {
  Manifest manifest{progress, std::move(files)};
  for (const auto &state : executor_.plan().state) {
    if (!Manifest::holds(state->role))
      continue;
    Manifest::Tensor &tensor = manifest.tensors[state->tensor->name];
    tensor = {specOf(*state->tensor), state->role, state->trainable, state->aliases};
    if (const auto found = references_.find(state->tensor->name); found != references_.end()) {
      tensor.spec = found->second.spec;
      tensor.reference = found->second;
    }
    for (int rank = 0; rank < executor_.mesh().ranks(); ++rank)
      if (std::optional<Shard> shard = savedShard(*state, rank))
        tensor.parts.push_back({fileOfRank(rank), std::move(*shard)});
  }
  return manifest;
}

void Saver::save(const Progress &progress, bool inBackground) {
  settle();
  if (executor_.ranks().rank() == 0) {
    const std::string folder = store_.unfinishedPathOf(progress.step);
    std::error_code error;
    fs::remove_all(folder, error);
    if (fs::create_directories(folder, error); error)
      throw RunError("{}: cannot create the folder: {}", folder, error.message());
  }
  if (executor_.ranks().any(!inBackground))
    writeNow(progress);
  else
    writeInBackground(progress);
}

void Saver::writeNow(const Progress &progress) {
  const std::string folder = store_.unfinishedPathOf(progress.step);
  const int rank = executor_.ranks().rank();
  Checksum checksum;
  if (ownBytes_ > 0) {
    AtomicFile file(folder + "/" + fileOfRank(rank));
    streamOwnFile(progress.step, [&](std::string_view bytes) {
      file.write(bytes);
      checksum.add(bytes.data(), std::ssize(bytes));
    });
    file.commit();
  }
  std::map<std::string, Manifest::File> files = gatherFiles({ownBytes_, checksum.value()});
  if (rank == 0) {
    describe(progress, std::move(files)).write(folder);
    putInPlace(progress);
  }
  executor_.ranks().barrier();
}

void Saver::writeInBackground(const Progress &progress) {
  std::string copy;
  copy.reserve(ownBytes_);
  streamOwnFile(progress.step, [&](std::string_view bytes) { copy += bytes; });
  auto files = gatherFiles({ownBytes_, checksumOf(copy.data(), ownBytes_)});
  auto write = [this, progress, copy = std::move(copy), files = std::move(files),
                rank = executor_.ranks().rank()]() mutable {
    const std::string folder = store_.unfinishedPathOf(progress.step);
    if (!copy.empty())
      writeFileAtomically(folder + "/" + fileOfRank(rank), copy);
    std::string().swap(copy);
    if (rank == 0)
      describe(progress, files).write(folder);
    std::error_code ignored;
    auto isThere = [&](const auto &file) { return fs::exists(folder + "/" + file.first, ignored); };
    if (fs::exists(Manifest::pathIn(folder), ignored) && std::ranges::all_of(files, isThere))
      putInPlace(progress);
  };
  writing_ = std::async(std::launch::async, std::move(write));
  unsettled_ = progress;
}

void Saver::putInPlace(const Progress &progress) const {
  const std::string folder = store_.unfinishedPathOf(progress.step);
  const std::string path = store_.pathOf(progress.step);
  syncFolder(folder);
  std::error_code error, ignored;
  fs::rename(folder, path, error);
  // Another rank may have been quicker.
  if (error == std::errc::no_such_file_or_directory && fs::exists(path, ignored))
    return;
  if (error)
    throw RunError("{}: cannot write: {}", path, error.message());
  syncFolder(store_.folder());
  store_.prune(keep_, progress.best ? std::optional(progress.best->step) : std::nullopt);
}

void Saver::moveTo(CheckpointStore store) {
  if (store.folder() == store_.folder())
    return;
  if (writing_.valid())
    writing_.get();
  store_ = std::move(store);
}

void Saver::check() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    writing_.get();
}

void Saver::settle() {
  if (!unsettled_)
    return;
  if (writing_.valid())
    writing_.get();
  executor_.ranks().barrier();
  // On a network file system, no thread may have seen all the others' files yet.
  if (executor_.ranks().rank() == 0)
    putInPlace(*unsettled_);
  executor_.ranks().barrier();
  unsettled_.reset();
}

} // namespace dtc
