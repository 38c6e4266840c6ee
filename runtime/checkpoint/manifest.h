// manifest.json, which says what a checkpoint holds and where.
#pragma once

#include "runtime/plan/shard.h"

#include <map>

namespace dtc {

/// Raised when older runtimes would misread a checkpoint.
constexpr int64_t kCheckpointFormatVersion = 1;

/// How far a run has come, and what decides which examples come next.
struct Position {
  int64_t step = 0;
  /// The length of the schedule.
  int64_t totalSteps = 0;
  int64_t seed = 0;
  int64_t batchSize = 0;
  int64_t examples = 0;
  bool shuffle = false;

  bool operator==(const Position &) const = default;
};

struct Manifest {
  /// A safetensors file in the checkpoint's folder.
  struct File {
    int64_t bytes = 0;
    uint64_t checksum = 0;
  };
  /// Elements of a tensor, which a file holds as one array under the tensor's name.
  struct Part {
    std::string file;
    /// Compact.
    Shard shard;
  };
  struct Tensor {
    /// Of the whole tensor.
    TensorSpec spec;
    fb::Role role = fb::Role::Parameter;
    bool trainable = false;
    std::vector<std::string> aliases;
    std::vector<Part> parts;
  };

  Position position;
  /// The run's recipe as TOML, for the record.
  std::string recipe;
  std::map<std::string, File> files;
  std::map<std::string, Tensor> tensors;

  static std::string pathIn(const std::string &checkpoint) { return checkpoint + "/manifest.json"; }
  /// Throws an InputError unless each tensor's parts lie inside it and hold each element once.
  static Manifest read(const std::string &checkpoint);
  void write(const std::string &checkpoint) const;
};

} // namespace dtc
