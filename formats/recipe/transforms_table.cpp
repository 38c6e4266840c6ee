#include "formats/recipe/transforms_table.h"

#include "support/nearest_name.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>

namespace dtc {
namespace {

using namespace transform;

constexpr int kMaxSide = 1 << 13;
constexpr int64_t kMaxToken = int64_t{1} << 32;

template <typename T>
T required(const TableReader &table, const std::string &key, const std::optional<T> &value) {
  if (!value)
    throw table.error(key, "missing");
  return *value;
}

/// A list of finite numbers; a single number stands for a list of one.
std::optional<std::vector<double>> numbers(TableReader &table, const std::string &key) {
  const Setting *setting = table.get(key);
  if (!setting)
    return std::nullopt;
  const auto *list = setting->as<Setting::List>();
  std::vector<double> values;
  for (const Setting &item : list ? *list : Setting::List{*setting}) {
    if (!item.number() || !std::isfinite(*item.number()))
      throw table.expected(key, "a number or a list of numbers");
    values.push_back(*item.number());
  }
  return values;
}

bool isWhole(double value, double least, double most) {
  return value >= least && value <= most && value == std::floor(value);
}

/// The place in `names` of the string `name`, which stands under `key`.
size_t choose(const TableReader &table, const std::string &key, const std::string &name,
              const std::vector<std::string> &names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw table.error(key, fmt::format("\"{}\" is not one of {}{}", name, fmt::join(names, ", "),
                                       didYouMean(name, names)));
  return found - names.begin();
}

Extent readSize(TableReader &table) {
  const std::vector<double> sides = required(table, "size", numbers(table, "size"));
  if (sides.empty() || sides.size() > 2 ||
      !std::ranges::all_of(sides, [](double side) { return isWhole(side, 1, kMaxSide); }))
    throw table.expected("size", fmt::format("a side from 1 to {}, or [height, width]", kMaxSide));
  return {static_cast<int>(sides.front()), static_cast<int>(sides.back())};
}

Interpolation readInterpolation(TableReader &table) {
  std::string name = "bilinear";
  table.read("interpolation", name);
  return static_cast<Interpolation>(
      choose(table, "interpolation", name, {"nearest", "bilinear", "bicubic"}));
}

void readProbability(TableReader &table, double &probability) {
  const Setting *setting = table.get("probability");
  if (!setting)
    return;
  probability = setting->number().value_or(-1);
  if (std::isnan(probability) || probability < 0 || probability > 1)
    throw table.expected("probability", "a number from 0 to 1");
}

void readRange(TableReader &table, const std::string &key, double most,
               std::array<double, 2> &range) {
  const std::optional<std::vector<double>> ends = numbers(table, key);
  if (!ends)
    return;
  if (ends->size() != 2 || ends->front() <= 0 || ends->front() > ends->back() ||
      ends->back() > most)
    throw table.expected(key, fmt::format("[least, most], above 0 and at most {}", most));
  range = {ends->front(), ends->back()};
}

Resize readResize(TableReader &table) {
  const Extent size = readSize(table);
  const auto *list = table.get("size")->as<Setting::List>();
  return {size, /*shorterSide=*/!list || list->size() == 1, readInterpolation(table)};
}

RandomResizedCrop readRandomResizedCrop(TableReader &table) {
  RandomResizedCrop crop{.size = readSize(table), .interpolation = readInterpolation(table)};
  readRange(table, "scale", 1, crop.scale);
  readRange(table, "ratio", kMaxSide, crop.ratio);
  return crop;
}

Normalize readNormalize(TableReader &table) {
  Normalize normalize{required(table, "mean", numbers(table, "mean")),
                      required(table, "std", numbers(table, "std"))};
  if (normalize.mean.empty())
    throw table.expected("mean", "a number, or one for each channel");
  if (normalize.deviation.empty() || std::ranges::min(normalize.deviation) <= 0)
    throw table.expected("std", "a number above 0, or one for each channel");
  return normalize;
}

RandAugment readRandAugment(TableReader &table) {
  const std::vector<std::string> names = {"identity",      "shear_x",   "shear_y",    "translate_x",
                                          "translate_y",   "rotate",    "brightness", "color",
                                          "contrast",      "sharpness", "posterize",  "solarize",
                                          "auto_contrast", "equalize"};
  RandAugment augment;
  augment.layers = table.integer("layers", 1, 16).value_or(augment.layers);
  augment.magnitude =
      table.integer("magnitude", 0, RandAugment::kMaxMagnitude).value_or(augment.magnitude);
  for (const std::string &name : table.strings("ops").value_or(names))
    augment.ops.push_back(static_cast<RandAugment::Op>(choose(table, "ops", name, names)));
  if (augment.ops.empty())
    throw table.expected("ops", "at least one operation");
  return augment;
}

MaskTokens readMaskTokens(TableReader &table) {
  MaskTokens mask{.maskId = required(table, "mask_id", table.integer("mask_id", 0, kMaxToken)),
                  .vocabularySize = required(table, "vocabulary_size",
                                             table.integer("vocabulary_size", 1, kMaxToken)),
                  .maxPredictions = table.integer("max_predictions", 1, 1 << 24)};
  readProbability(table, mask.probability);
  for (double token : numbers(table, "special").value_or(std::vector<double>())) {
    if (!isWhole(token, 0, kMaxToken))
      throw table.expected("special", "a list of token ids");
    mask.special.push_back(static_cast<int64_t>(token));
  }
  return mask;
}

ImageStep readImageStep(TableReader &table, const std::string &name) {
  if (name == "resize")
    return readResize(table);
  if (name == "center_crop")
    return CenterCrop{readSize(table)};
  if (name == "random_crop")
    return RandomCrop{readSize(table),
                      static_cast<int>(table.integer("padding", 0, kMaxSide).value_or(0))};
  if (name == "random_resized_crop")
    return readRandomResizedCrop(table);
  if (name == "normalize")
    return readNormalize(table);
  if (name == "rand_augment")
    return readRandAugment(table);
  Flip flip;
  readProbability(table, flip.probability);
  return flip;
}

void readTransform(TableReader &table, bool training, Transforms &list) {
  const std::vector<std::string> names = {
      "resize",    "center_crop",  "random_crop", "random_resized_crop", "flip",
      "normalize", "rand_augment", "mixup",       "mask_tokens"};
  std::string name;
  table.read("name", name);
  choose(table, "name", name, names);
  if (name == "mask_tokens") {
    if (list.maskTokens)
      throw table.error("name", "tokens are masked only once");
    list.maskTokens = readMaskTokens(table);
  } else if (list.mixup) {
    throw table.error("name", "mixup must be the last transform of images");
  } else if (name == "mixup") {
    if (!training)
      throw table.error("name", "mixup is for training only");
    list.mixup = Mixup{required(table, "alpha", table.positiveNumber("alpha"))};
    readProbability(table, list.mixup->probability);
  } else {
    if (name == "rand_augment" && std::ranges::any_of(list.image, [](const ImageStep &step) {
          return std::holds_alternative<Normalize>(step);
        }))
      throw table.error("name", "rand_augment works on bytes, so it must come before normalize");
    list.image.push_back(readImageStep(table, name));
  }
  table.finish();
}

Transforms readList(TableReader &data, const std::string &key, bool training) {
  Transforms list{"data." + key};
  // An empty list stays in the resolved recipe, since for evaluation it is not the default.
  const Setting *setting = data.get(key);
  if (setting && setting->as<Setting::List>() && setting->as<Setting::List>()->empty())
    return list;
  for (TableReader &table : data.tables(key))
    readTransform(table, training, list);
  return list;
}

/// What training does to an example, without the part that is left to chance.
Transforms withoutAugmentation(const Transforms &training) {
  Transforms plain{.key = training.key, .maskTokens = training.maskTokens};
  for (const ImageStep &step : training.image) {
    if (const auto *crop = std::get_if<RandomCrop>(&step)) {
      plain.image.emplace_back(CenterCrop{crop->size});
    } else if (const auto *resized = std::get_if<RandomResizedCrop>(&step)) {
      // ImageNet's custom: 256 for 224.
      const int side = std::max(resized->size.height, resized->size.width) * 8 / 7;
      plain.image.emplace_back(Resize{{side, side}, /*shorterSide=*/true, resized->interpolation});
      plain.image.emplace_back(CenterCrop{resized->size});
    } else if (!std::holds_alternative<Flip>(step) && !std::holds_alternative<RandAugment>(step)) {
      plain.image.push_back(step);
    }
  }
  return plain;
}

} // namespace

void readTransforms(TableReader &data, DataOptions &options) {
  options.training = readList(data, "transforms", /*training=*/true);
  options.evaluation = data.get("eval_transforms")
                           ? readList(data, "eval_transforms", /*training=*/false)
                           : withoutAugmentation(options.training);
}

} // namespace dtc
