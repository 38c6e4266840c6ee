// How a job differs from the one that saved a checkpoint.
#pragma once

#include "formats/recipe/recipe.h"
#include "runtime/checkpoint/checkpoint.h"

namespace dtc {

/// A key that the user has given another value is honoured, and named. But where a key still names
/// the same file and that has other contents, it has changed *underneath*, and nobody may know.
class Changes {
public:
  /// The keys of the fingerprints of a job's numbering.
  static constexpr const char *kWords = "data.vocabulary", *kClasses = "data.classes";

  /// `fingerprints` are those of the job now. All three outlive this.
  Changes(const Checkpoint &checkpoint, const Recipe &recipe, const Fingerprints &fingerprints);

  /// Throws an InputError if the model or the data has changed underneath, unless `accepted`, the
  /// values of --accept, has "model" or "data", or `known` has the new fingerprint.
  void requireSameSources(const std::vector<std::string> &accepted,
                          const Fingerprints &known = {}) const;
  /// Likewise for kWords or kClasses. No flag accepts those: the weights belong to the numbers.
  void requireSameNumbering(const std::string &key) const;

  /// Whether what the key names has other contents, for whatever reason.
  bool hasOtherContents(const std::string &key) const { return differingPart(key).has_value(); }
  /// A clause for each change that bears on the results, or on which checkpoints stay. Each
  /// begins with its key.
  std::vector<std::string> describe() const;

private:
  std::optional<std::string> differingPart(const std::string &key) const;
  bool isChangedByUser(const std::string &key) const;
  /// "FILE" for a model's file, and "FILE: field 'x'" for data.
  std::string placeOf(const std::string &key, const std::string &part) const;

  const Checkpoint &checkpoint_;
  const Fingerprints &fingerprints_;
  Setting before_, now_;
  std::vector<std::string> changedKeys_;
};

} // namespace dtc
