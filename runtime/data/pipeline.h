#pragma once

#include "formats/recipe/recipe.h"
#include "runtime/data/dataset.h"
#include "runtime/data/random.h"

namespace dtc::data {

/// A data set behind its transforms: makes the examples that a model sees.
class Pipeline {
public:
  /// Throws an InputError if the transforms do not suit the data. `path` is for messages. `data`
  /// and `dataset` outlive the pipeline.
  Pipeline(const Recipe::Data &data, Dataset &dataset, std::string path, bool training);

  const std::string &path() const { return path_; }
  /// Whether examples are decoded, which takes time and may meet damage.
  bool decodes() const {
    return dataset_.description().images && !dataset_.description().images->size;
  }

  /// Whether `fields` needs no look at an example.
  bool knowsShapes() const { return !image_ || size_; }
  /// If the transforms leave the size of images open, all must come out like the first.
  const Fields &fields();

  /// Readies the fields for `make`, and returns the number of examples, which is above 0.
  int64_t prepare(const std::set<std::string> &wanted);
  /// Throws an InputError if a model that trains on the `taken` fields would get changed examples,
  /// but not the targets that go with the change.
  void requireTargets(const std::set<std::string> &taken) const;
  /// Reads and transforms an example, on any thread. Throws Damage that names its place.
  void make(int64_t row, const Random &random, Record &record) const;
  std::string placeOf(int64_t row, const std::string &field) const;

  /// The weight of each example against its partner in a batch of training. 1 means no mixing.
  float drawMixWeight(Random random) const;
  void mix(Record &own, Record &partner, float weight, Record &mixed) const;

private:
  /// How an array of the format "arrays" holds an image.
  struct ArrayLayout {
    DType dtype;
    bool inPlanes;
  };

  std::string findArray(const std::string &role, const std::string &usual,
                        bool (*suits)(const TensorSpec &), std::string_view what) const;
  bool hasChannelsFirst(const std::vector<int> &shape) const;
  void setUpImages();
  void setUpMixup();
  void setUpMasking();
  void addField(const std::string &name, const TensorSpec &spec, const std::string &origin);
  void setSize(Extent size);
  Extent sizeOfFirstImage();
  Picture pictureOf(const std::vector<std::byte> &array) const;
  std::vector<bool> barredTokens(const Record &record) const;
  void makeImage(int64_t row, const Random &random, Record &record) const;

  const Recipe::Data &data_;
  const DataOptions &options_;
  const Transforms &transforms_;
  Dataset &dataset_;
  std::string path_;
  Fields fields_;
  /// The stored field that each added one comes from.
  std::map<std::string, std::string> origins_;
  /// The stored fields that are read.
  std::set<std::string> prepared_;

  /// The fields that transforms work on.
  std::optional<std::string> image_, label_, tokens_;
  /// The fields that mark which tokens masking must leave alone, and whether they do so by a zero.
  std::map<std::string, bool> barringFields_;
  Dataset::Images stored_;
  std::optional<ArrayLayout> array_;
  /// Of a transformed image.
  std::optional<Extent> size_;
};

} // namespace dtc::data
