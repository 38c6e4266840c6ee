#pragma once

#include "runtime/data/examples.h"
#include "runtime/data/names.h"
#include "runtime/data/pipeline.h"

#include <mutex>

namespace dtc::data {

enum class Split : uint8_t { Training, Validation, Test };

/// The data sets that a recipe names, each opened once and when it is first needed.
class Catalog {
public:
  struct Options {
    EarlierRun earlierRun;
    /// Decides the order of the training data and its transforms.
    int64_t seed = 0;
    /// Whether to print what indexing finds. All ranks find the same.
    bool warns = false;
  };

  /// `data` outlives the catalog.
  Catalog(const Recipe::Data &data, const Options &options);
  Catalog(const Catalog &) = delete;
  Catalog &operator=(const Catalog &) = delete;

  const Recipe::Data &table() const { return data_; }
  int64_t seed() const { return seed_; }
  Names &names() { return names_; }

  bool has(Split split) const { return !pathOf(split).empty(); }
  /// A validation set that is a fraction shares the training set's.
  Dataset &dataset(Split split);
  Pipeline pipeline(Split split);
  /// The split's part of the `rows` that its data set has.
  Examples examples(Split split, int64_t rows) const;

  /// Prints a warning unless it has before, on any thread. It falls silent after many.
  void warn(std::string_view message);

private:
  const std::string &pathOf(Split split) const;

  const Recipe::Data &data_;
  int64_t seed_;
  bool warns_;
  Names names_;
  std::map<Split, std::unique_ptr<Dataset>> datasets_;
  std::mutex mutex_;
  std::set<std::string> warnings_;
};

} // namespace dtc::data
