// What a plan was compiled from. With it, a run tells what its user has changed from what has
// changed underneath.
#pragma once

#include "formats/recipe/overrides.h"

namespace dtc {

/// Checksums of what a run reads, by the recipe's key that names it and then by part: the files of
/// "model.source", or the fields of "data.train".
using Fingerprints = std::map<std::string, std::map<std::string, std::string>>;

struct Provenance {
  /// The recipe as TOML, before overrides and defaults.
  std::string written;
  Overrides overrides;
  /// Of the model's files, and of those of a user's own optimizer or schedule.
  Fingerprints fingerprints;

  /// Reads a JSON object that has at least the members that `toJson` writes. Throws an InputError
  /// about the plan `path` if it does not.
  static Provenance fromJson(std::string_view text, const std::string &path);
  std::string toJson() const;
};

} // namespace dtc
