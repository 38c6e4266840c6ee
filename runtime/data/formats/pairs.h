// The two ways in which images and their captions are stored.
#pragma once

#include "runtime/data/formats/formats.h"

namespace dtc::data {

/// The parts of numbered samples, as stored. Reading one throws Damage if it is missing.
class Pairs {
public:
  virtual ~Pairs() = default;

  virtual int64_t size() const = 0;
  virtual std::string placeOf(int64_t row) const = 0;
  virtual Picture image(int64_t row, int channels) const = 0;
  /// `role` is "caption" or "label".
  virtual std::string text(int64_t row, const std::string &role) const = 0;
};

/// WebDataset's tar files, in which neighbours with the same name up to its first dot are a sample.
std::unique_ptr<Pairs> openWebDataset(const std::vector<std::string> &paths, const Source &source);

/// CSV or TSV files with a header, and in each row the path of an image.
std::unique_ptr<Pairs> openPairTables(const std::vector<std::string> &paths, const Source &source);

} // namespace dtc::data
