#pragma once

#include "formats/recipe/provenance.h"
#include "formats/recipe/recipe.h"
#include "runtime/data/earlier_run.h"
#include "runtime/data/examples.h"
#include "runtime/executor/executor.h"
#include "runtime/run/batch_source.h"

namespace dtc {

namespace data {
class Batches;
class Catalog;
class Loader;
enum class Split : uint8_t;
} // namespace data

/// The batches of one of the recipe's data sets. Each rank reads only its own rows, and reads them
/// ahead of time.
class Feed final : public BatchSource {
public:
  /// Throws an InputError unless the data fits the program's inputs.
  Feed(const Executor &executor, const fb::ProgramT &program, data::Catalog &catalog,
       data::Split split);
  ~Feed() override;

  const fb::ProgramT &program() const override { return program_; }
  int64_t examples() const override { return order().size(); }
  void prepare(int64_t batch) override;
  void prepareFilled(int64_t number, std::optional<int64_t> filler) override;
  void load(size_t input, std::byte *part) override;
  std::optional<std::string> placeOfRow(int64_t batch, int64_t row,
                                        const std::string &input) const override;
  std::string placeOfBatch(int64_t step) const override;

  /// Which of the data set's rows are examples, and in which batches.
  const data::Examples &order() const;
  /// How long `prepare` has waited for data since the last call.
  double takeWaitSeconds() { return std::exchange(waitSeconds_, 0); }

private:
  const fb::ProgramT &program_;
  std::unique_ptr<data::Batches> batches_;
  std::unique_ptr<data::Loader> loader_;
  /// This rank's part of each input of the prepared batch, and how many have not been loaded yet.
  const std::vector<std::vector<std::byte>> *parts_ = nullptr;
  size_t partsLeft_ = 0;
  /// The parts that `prepareFilled` makes, without the loader.
  std::vector<std::vector<std::byte>> filled_;
  double waitSeconds_ = 0;
};

/// The feeds of the data that a recipe names. Every rank constructs them.
class Feeds {
  /// First, since the feeds read through it until they are gone.
  std::unique_ptr<data::Catalog> catalog_;

public:
  struct Options {
    /// Without it, `data.train` is opened only as far as evaluation needs it.
    bool training = true;
    data::EarlierRun earlierRun;
  };

  /// `recipe` outlives the feeds.
  Feeds(const Executor &executor, const Recipe &recipe, const Options &options);
  ~Feeds();

  /// The files in which a run keeps the vocabulary and the classes' names, if the data has any.
  std::map<std::string, std::string> names() const;
  /// Of those lists and, if the job trains, of its training and validation data, which this reads.
  Fingerprints fingerprints() const;

  std::optional<Feed> training;
  std::optional<Feed> validation;
  std::optional<Feed> test;
};

} // namespace dtc
