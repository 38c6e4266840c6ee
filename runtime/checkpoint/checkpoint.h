// One checkpoint: a folder with a manifest, and a safetensors file from each rank that had
// something to save. It holds state under logical names and whole shapes, so any layout loads it.
#pragma once

#include "formats/weights/safetensors.h"
#include "runtime/checkpoint/manifest.h"
#include "runtime/executor/executor.h"

namespace dtc {

/// How much of a plan's state a checkpoint is to set.
enum class Restore : unsigned char {
  /// All of it. The checkpoint must hold just those tensors.
  Everything,
  /// The same for a new run, whose precision may call for a loss scale or do without one.
  ForNewRun,
  /// Parameters and buffers.
  Model,
};

/// A checkpoint on disk. Whatever is wrong with it is an InputError that names the file.
class Checkpoint {
public:
  explicit Checkpoint(std::string path)
      : path_(std::move(path)), manifest_(Manifest::read(path_)) {}

  const std::string &path() const { return path_; }
  const Manifest &manifest() const { return manifest_; }
  const Progress &progress() const { return manifest_.progress; }

  /// Checks the sizes and checksums of its own files. The ranks share the work, and all of them
  /// throw if one finds damage.
  void verify(Group &ranks) const;

  References references() const;
  /// Says where a frozen weight that it refers to is now.
  void relocate(const std::string &name, std::vector<StoredPart> parts);
  /// Where one of the manifest's tensors lies.
  std::vector<StoredPart> partsOf(const std::string &name);

  /// Throws unless the names and shapes are those of the plan's state.
  void requireStateOf(const fb::PlanT &plan, Restore what) const;
  /// Sets this rank's part of the state, converting between types of floats.
  void load(Executor &executor, Restore what = Restore::Everything);

private:
  void verifyFile(const std::string &name, const Manifest::File &expected) const;

  std::string path_;
  Manifest manifest_;
  /// By file; each is read when first needed.
  std::map<std::string, std::map<std::string, StoredTensor>> headers_;
};

} // namespace dtc
