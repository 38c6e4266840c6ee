#pragma once

#include "runtime/data/dataset.h"
#include "runtime/data/text/vocabulary.h"

namespace dtc::data {

/// The words and the classes of a job, which have the same numbers in all its data sets. Each list
/// is made when it is first asked for.
class Names {
public:
  struct EarlierRun {
    /// Empty if there is none.
    std::string folder;
    /// Whether its classes hold whatever `origin` has.
    bool isFinal = false;
  };

  /// They come from the earlier run if it kept any, or else from `origin`.
  Names(const DataOptions &options, EarlierRun earlier, std::function<Dataset &()> origin)
      : options_(options), earlier_(std::move(earlier)), origin_(std::move(origin)) {}

  const Vocabulary &vocabulary();
  const std::vector<std::string> &classes();

  /// Writes the lists into a run's folder.
  void keep(const std::string &run);
  /// A line with the size of each list that is in use.
  std::string summary();

private:
  /// Empty if the earlier run kept no such file.
  std::string keptFile(std::string_view name) const;

  const DataOptions &options_;
  EarlierRun earlier_;
  std::function<Dataset &()> origin_;
  std::optional<Vocabulary> vocabulary_;
  std::optional<std::vector<std::string>> classes_;
};

} // namespace dtc::data
