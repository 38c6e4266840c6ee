#pragma once

#include "formats/recipe/provenance.h"

namespace dtc {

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
