// One checkpoint: a folder with a manifest, and a safetensors file from each rank that had
// something to save. It holds state under logical names and whole shapes, so any layout loads it.
#pragma once

#include "runtime/checkpoint/manifest.h"
#include "runtime/checkpoint/stored_part.h"
#include "runtime/executor/executor.h"
#include "support/safetensors.h"

namespace dtc {

/// Every rank calls this. The folder `path` appears whole or not at all, and must not exist yet.
/// Throws a RunError rather than save a trained parameter that has diverged.
void saveCheckpoint(const Executor &executor, const std::string &path, const Position &position,
                    const std::string &recipe);

/// What a folder is called while it is being written or removed.
inline std::string unfinishedName(const std::string &path) { return path + ".partial"; }

/// A checkpoint on disk. Whatever is wrong with it is an InputError that names the file.
class Checkpoint {
public:
  explicit Checkpoint(std::string path)
      : path_(std::move(path)), manifest_(Manifest::read(path_)) {}

  const std::string &path() const { return path_; }
  const Manifest &manifest() const { return manifest_; }

  /// Checks the files' sizes and checksums. The ranks share the work.
  void verify(Group &ranks) const;
  /// Where one of the manifest's tensors lies.
  std::vector<StoredPart> partsOf(const std::string &name);
  /// Sets all of the plan's state but its constants. The checkpoint must hold just those tensors.
  /// Every rank calls this.
  void load(Executor &executor);

private:
  void requireSameState(const fb::PlanT &plan) const;

  std::string path_;
  Manifest manifest_;
  /// By file; each is read when first needed.
  std::map<std::string, std::map<std::string, StoredTensor>> headers_;
};

} // namespace dtc
