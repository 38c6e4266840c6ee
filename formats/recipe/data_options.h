// The keys of [data] that only readers and transforms need. docs/data.md gives their meaning.
#pragma once

#include "support/tensor_spec.h"

#include <array>
#include <map>
#include <variant>

namespace dtc {

namespace transform {

struct Extent {
  int height = 0;
  int width = 0;
  bool operator==(const Extent &) const = default;
};

enum class Interpolation : uint8_t { Nearest, Bilinear, Bicubic };

struct Resize {
  Extent size;
  /// Whether `size` is that of the shorter side, the other keeping its proportion.
  bool shorterSide = false;
  Interpolation interpolation = Interpolation::Bilinear;
};

struct CenterCrop {
  Extent size;
};

struct RandomCrop {
  Extent size;
  int padding = 0;
};

struct RandomResizedCrop {
  Extent size;
  std::array<double, 2> scale = {0.08, 1};
  std::array<double, 2> ratio = {3.0 / 4, 4.0 / 3};
  Interpolation interpolation = Interpolation::Bilinear;
};

struct Flip {
  double probability = 0.5;
};

struct Normalize {
  /// One for all channels, or one for each.
  std::vector<double> mean;
  std::vector<double> deviation;
};

struct RandAugment {
  enum class Op : uint8_t {
    Identity,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Rotate,
    Brightness,
    Color,
    Contrast,
    Sharpness,
    Posterize,
    Solarize,
    AutoContrast,
    Equalize,
  };
  static constexpr int kMaxMagnitude = 30;

  int layers = 2;
  int magnitude = 9;
  std::vector<Op> ops;
};

struct Mixup {
  double alpha = 0;
  double probability = 1;
};

struct MaskTokens {
  int64_t maskId = 0;
  /// Random replacements are drawn below this.
  int64_t vocabularySize = 0;
  double probability = 0.15;
  /// Tokens that are never chosen.
  std::vector<int64_t> special;
  std::optional<int64_t> maxPredictions;
};

using ImageStep =
    std::variant<Resize, CenterCrop, RandomCrop, RandomResizedCrop, Flip, Normalize, RandAugment>;

} // namespace transform

/// `data.transforms` or `data.eval_transforms`.
struct Transforms {
  /// The recipe's key, for messages.
  std::string key;
  std::vector<transform::ImageStep> image;
  std::optional<transform::Mixup> mixup;
  std::optional<transform::MaskTokens> maskTokens;
};

struct DataOptions {
  Transforms training;
  Transforms evaluation;

  /// Whether the format holds images as files, such as JPEG.
  bool decodesImages = false;
  bool skipsDamage = false;
  int64_t workers = 1;
  int64_t prefetch = 2;

  /// What the files call "image", "label", "caption" and "tokens".
  std::map<std::string, std::string> fields;
  std::optional<int64_t> channels;
  std::optional<int64_t> classes;
  std::optional<int64_t> firstLabel;

  std::optional<int64_t> sequenceLength;
  bool contiguous = false;
  /// "u16", "u32" or "i32"; empty if absent.
  std::string tokenType;
  /// "words", "bytes" or the path of a list of words.
  std::string vocabulary = "words";
  std::optional<int64_t> vocabularySize;
  std::string captionTokens;

  /// `fields[role]`, or else `otherwise`.
  std::string fieldOr(const std::string &role, const std::string &otherwise) const {
    const auto stated = fields.find(role);
    return stated == fields.end() ? otherwise : stated->second;
  }
};

} // namespace dtc
