#pragma once

#include "runtime/data/dataset.h"
#include "runtime/data/earlier_run.h"
#include "runtime/data/text/vocabulary.h"

namespace dtc::data {

/// The words and the classes of a job, which have the same numbers in all its data sets. Each list
/// is made when it is first asked for.
class Names {
public:
  static constexpr const char *kVocabularyFile = "vocabulary.txt", *kClassesFile = "classes.txt";

  /// They come from the earlier run if it kept any, or else from `origin`.
  Names(const DataOptions &options, EarlierRun earlier, std::function<Dataset &()> origin)
      : options_(options), earlier_(std::move(earlier)), origin_(std::move(origin)) {}

  const Vocabulary &vocabulary();
  const std::vector<std::string> &classes();

  /// What a run's folder keeps of the lists that have been asked for: by file, a name on each line.
  std::map<std::string, std::string> files() const;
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
