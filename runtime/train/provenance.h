// What a plan was compiled from. With it, a run tells what its user has changed from what has
// changed underneath.
#pragma once

#include "formats/recipe/overrides.h"
#include "runtime/checkpoint/manifest.h"

namespace dtc {

struct Provenance {
  /// The recipe as TOML, before overrides and defaults.
  std::string written;
  Overrides overrides;
  /// Of the model's files, and of those of a user's own optimizer or schedule.
  Fingerprints fingerprints;

  /// A plan of release 0.1 has none, and stands for its recipe. Messages call the plan `path`.
  static Provenance of(const fb::PlanT &plan, const std::string &path);
  std::string toJson() const;
};

/// What a run's folder keeps of the commands that have started the run.
struct RunRecord {
  /// Random. Each of the run's checkpoints has it too.
  std::string id;
  /// As of the last command, with all overrides that are in force and the data's fingerprints.
  Provenance provenance;
  /// The recipe in the last command's plan.
  std::string compiled;
  /// Whether a checkpoint has ever been finished.
  bool hasSaved = false;
  /// Whether the run has ended for bad data, so that the user is expected to change that.
  bool awaitsMending = false;

  static constexpr const char *kFile = "dtc-run.json";
  /// Nothing if the folder has none, as in release 0.1.
  static std::optional<RunRecord> read(const std::string &run);
  void write(const std::string &run) const;
};

} // namespace dtc
