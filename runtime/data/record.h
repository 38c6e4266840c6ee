#pragma once

#include "runtime/data/image/picture.h"

#include <map>

namespace dtc::data {

/// The names of the fields that formats and transforms make. docs/data.md defines them.
namespace field {
inline const std::string kImage = "image";
inline const std::string kLabel = "label";
inline const std::string kMixLabel = "mix_label";
inline const std::string kMixWeight = "mix_weight";
inline const std::string kInputIds = "input_ids";
inline const std::string kTargets = "targets";
inline const std::string kAttentionMask = "attention_mask";
inline const std::string kSpecialTokensMask = "special_tokens_mask";
inline const std::string kLength = "length";
inline const std::string kLabels = "labels";
inline const std::string kMaskedPositions = "masked_positions";
inline const std::string kMaskedLabels = "masked_labels";
} // namespace field

/// One example. Using it again for the next saves allocations.
struct Record {
  /// Gives a field room for `count` elements, to be filled.
  template <typename T>
  std::span<T> make(const std::string &name, int64_t count = 1) {
    fields[name].resize(count * sizeof(T));
    return get<T>(name);
  }
  template <typename T>
  std::span<T> get(const std::string &name) {
    std::vector<std::byte> &bytes = fields.at(name);
    return {reinterpret_cast<T *>(bytes.data()), bytes.size() / sizeof(T)};
  }

  std::map<std::string, std::vector<std::byte>> fields;
  /// What a format of images reads. The pipeline turns it into a field.
  Picture picture;
};

} // namespace dtc::data
