// manifest.json, which says what a checkpoint holds and where. docs/checkpoints.md gives its form.
#pragma once

#include "formats/recipe/provenance.h"
#include "formats/weights/stored_part.h"
#include "support/checksum.h"
#include "support/error.h"

#include <map>
#include <optional>

namespace dtc {

/// What decides which examples a step gets.
struct DataOrder {
  /// The steps that were done before this data began. Only --from makes it more than 0.
  int64_t start = 0;
  int64_t seed = 0;
  int64_t batchSize = 0;
  int64_t examples = 0;
  bool shuffle = false;
  std::string path;

  int64_t stepsPerEpoch() const { return examples / batchSize; }
  bool operator==(const DataOrder &) const = default;
};

/// All of a run's state that is not in tensors.
struct Progress {
  /// The run's best validation so far, by `save.best`.
  struct Best {
    std::string metric;
    bool maximizes = false;
    int64_t step = 0;
    double value = 0;

    bool operator==(const Best &) const = default;
  };

  /// The last one that was done.
  int64_t step = 0;
  /// Those of them that another run did, whose state this one took with --from.
  int64_t inheritedSteps = 0;
  /// The length of the schedule.
  int64_t totalSteps = 0;
  /// How many of the last steps overflowed, one after another.
  int64_t skippedInARow = 0;
  DataOrder data;
  /// Whether the validation set was evaluated after `step`.
  bool isValidated = false;
  std::optional<Best> best;
  /// As TOML.
  std::string recipe;
  /// The id of the run that saved it. These two are empty in the checkpoints of release 0.1.
  std::string run;
  Fingerprints fingerprints;

  bool operator==(const Progress &) const = default;
};

/// A frozen weight that stays in the files from which the run first read it.
struct Reference {
  /// Of the whole tensor, as those files have it.
  TensorSpec spec;
  /// Of its elements in row-major order, so it holds wherever and however they are stored.
  uint64_t checksum = 0;
  std::vector<StoredPart> parts;
};
using References = std::map<std::string, Reference>;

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
    /// None, if there is a reference.
    std::vector<Part> parts;
    std::optional<Reference> reference;
  };

  Progress progress;
  std::map<std::string, File> files;
  std::map<std::string, Tensor> tensors;

  /// Whether checkpoints hold state of this role. The rest follows from the plan, or from them.
  static bool holds(fb::Role role);
  static std::string pathIn(const std::string &checkpoint) { return checkpoint + "/manifest.json"; }
  /// Throws an InputError unless it is intact, and each tensor's parts hold each element once.
  static Manifest read(const std::string &checkpoint);
  void write(const std::string &checkpoint) const;
};

/// The checkpoint may well be intact, but a later release wrote it.
class NewerFormat : public InputError {
public:
  using InputError::InputError;
};

} // namespace dtc
