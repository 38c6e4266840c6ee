#pragma once

#include "runtime/data/io/stored_array.h"
#include "runtime/data/names.h"

namespace dtc::data {

/// A caption on one line, with single spaces between its words. Throws Damage unless it is UTF-8.
std::string tidyCaption(std::string_view caption);

/// Turns captions into the fields "input_ids", "attention_mask" and "length": by the job's
/// vocabulary, or by looking them up in `data.caption_tokens`.
class CaptionEncoder {
public:
  CaptionEncoder(const DataOptions &options, Names &names);

  /// None if the recipe does not say how to encode captions.
  Fields fields() const;
  void prepare();
  /// `caption` is tidy. False if `data.caption_tokens` lacks it.
  bool encode(std::string_view caption, Record &record) const;

private:
  /// One row for each caption, in the order of their hashes.
  struct Table {
    StoredArray hashes, tokens, lengths;
  };

  void openTable(const std::string &path);
  std::optional<int64_t> lookUp(std::string_view caption, std::span<int64_t> tokens) const;
  int64_t spell(std::string_view caption, std::span<int64_t> tokens) const;

  Names &names_;
  int64_t length_;
  std::optional<Table> table_;
  const Vocabulary *vocabulary_ = nullptr;
};

} // namespace dtc::data
