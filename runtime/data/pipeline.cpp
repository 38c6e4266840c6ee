#include "runtime/data/pipeline.h"

#include "runtime/data/damage.h"
#include "runtime/data/image/steps.h"
#include "runtime/data/text/mask_tokens.h"
#include "support/convert.h"

#include <fmt/format.h>

namespace dtc::data {
namespace {

/// The labels of an example's random streams.
enum Stream : uint8_t { kImageStream, kMaskStream };

bool isImageArray(const TensorSpec &spec) {
  return (spec.shape.size() == 2 || spec.shape.size() == 3) && spec.elements() > 0 &&
         spec.elements() <= kMaxPixels && (spec.dtype == DType::U8 || isFloat(spec.dtype));
}

bool isLabel(const TensorSpec &spec) { return spec.shape.empty() && !isFloat(spec.dtype); }
bool isSequence(const TensorSpec &spec) { return spec.shape.size() == 1 && !isFloat(spec.dtype); }

template <typename T>
const T *findStep(const Transforms &transforms) {
  for (const transform::ImageStep &step : transforms.image)
    if (const T *found = std::get_if<T>(&step))
      return found;
  return nullptr;
}

void widenToI64(DType from, std::vector<std::byte> &bytes) {
  if (from == DType::I64)
    return;
  const int64_t count = std::ssize(bytes) / bytesOf(from);
  std::vector<std::byte> wide(count * sizeof(int64_t));
  convertElements(from, bytes.data(), DType::I64, wide.data(), count);
  bytes = std::move(wide);
}

} // namespace

Pipeline::Pipeline(const Recipe::Data &data, Dataset &dataset, std::string path, bool training)
    : data_(data), options_(*data.options),
      transforms_(training ? options_.training : options_.evaluation), dataset_(dataset),
      path_(std::move(path)), fields_(dataset.description().fields) {
  // Both lists decide, so that the model gets the same kinds of fields in evaluation.
  if (dataset.description().images || !options_.training.image.empty() ||
      !options_.evaluation.image.empty() || options_.training.mixup)
    setUpImages();
  if (options_.training.mixup)
    setUpMixup();
  if (transforms_.maskTokens)
    setUpMasking();
}

/// Of arrays, the one that the recipe names for `role`, or else the only one that suits. Otherwise
/// `usual`.
std::string Pipeline::findArray(const std::string &role, const std::string &usual,
                                bool (*suits)(const TensorSpec &), std::string_view what) const {
  std::vector<std::string> suitable;
  for (const auto &[name, spec] : dataset_.description().fields)
    if (suits(spec))
      suitable.push_back(name);
  const bool usersNames = data_.format == "arrays";
  const std::string name =
      !usersNames ? usual : options_.fieldOr(role, suitable.size() == 1 ? suitable[0] : usual);
  if (std::ranges::count(suitable, name) != 0)
    return name;
  if (suitable.empty() || !usersNames)
    throw data_.error(transforms_.key, fmt::format("they need {}, and {} has none", what, path_));
  throw data_.error("data.fields." + role,
                    fmt::format("the transforms need {}; name one of those in {}: {}", what, path_,
                                fmt::join(suitable, ", ")));
}

bool Pipeline::hasChannelsFirst(const std::vector<int> &shape) const {
  constexpr int kMostUsualChannels = 4;
  auto couldCount = [&](int size) {
    return options_.channels ? size == *options_.channels : size <= kMostUsualChannels;
  };
  const bool first = couldCount(shape[0]), last = couldCount(shape[2]);
  if (first != last)
    return first;
  // Only with channels first would the image be square.
  if (options_.channels ? first : shape[1] == shape[2])
    return true;
  throw data_.error("data.channels",
                    fmt::format("an image of '{}' in {} is {}, with its channels first or last; "
                                "set this key to their number, {} or {}",
                                *image_, path_, fields_.at(*image_).str(), shape[0], shape[2]));
}

void Pipeline::setUpImages() {
  if (const std::optional<Dataset::Images> &images = dataset_.description().images) {
    image_ = field::kImage;
    stored_ = *images;
  } else {
    image_ = findArray(field::kImage, field::kImage, isImageArray, "images of bytes or floats");
    const TensorSpec &spec = fields_.at(*image_);
    std::vector<int> shape(spec.shape.begin(), spec.shape.end());
    const bool isPlane = shape.size() == 2;
    if (isPlane && options_.channels.value_or(1) != 1)
      throw data_.error("data.channels", fmt::format("the images in {} have one", path_));
    if (isPlane)
      shape.insert(shape.begin(), 1);
    array_ = {spec.dtype, isPlane || hasChannelsFirst(shape)};
    stored_ = array_->inPlanes ? Dataset::Images{shape[0], Extent{shape[1], shape[2]}}
                               : Dataset::Images{shape[2], Extent{shape[0], shape[1]}};
    if (findStep<transform::RandAugment>(transforms_) &&
        (spec.dtype != DType::U8 || (stored_.channels != 1 && stored_.channels != 3)))
      throw data_.error(transforms_.key,
                        fmt::format("rand_augment needs grey or RGB bytes, but '{}' in {} is {}",
                                    *image_, path_, spec.str()));
  }
  for (const transform::ImageStep &step : transforms_.image)
    if (const auto *normalize = std::get_if<transform::Normalize>(&step))
      for (const int64_t count : {std::ssize(normalize->mean), std::ssize(normalize->deviation)})
        if (count != 1 && count != stored_.channels)
          throw data_.error(transforms_.key,
                            fmt::format("normalize has values for {} channels, but the images "
                                        "have {}",
                                        count, stored_.channels));
  fields_[*image_] = {};
  if (const std::optional<Extent> size = sizeAfter(transforms_.image, stored_.size))
    setSize(*size);
}

void Pipeline::setUpMixup() {
  label_ = findArray(field::kLabel, field::kLabel, isLabel, "whole numbers as labels for mixup");
  addField(field::kMixLabel, fields_.at(*label_), *label_);
  addField(field::kMixWeight, {DType::F32, {}}, *label_);
}

void Pipeline::setUpMasking() {
  tokens_ = findArray("tokens", field::kInputIds, isSequence, "sequences of tokens");
  fields_.at(*tokens_).dtype = DType::I64;
  for (const auto &[name, spec] :
       fieldsOfMasking(*transforms_.maskTokens, fields_.at(*tokens_).shape[0]))
    addField(name, spec, *tokens_);
  const Fields &stored = dataset_.description().fields;
  for (const std::string &input : {field::kAttentionMask, field::kSpecialTokensMask})
    if (const auto found = stored.find(data_.fieldOf(input));
        found != stored.end() && found->first != *tokens_ &&
        found->second.shape == stored.at(*tokens_).shape)
      barringFields_[found->first] = input == field::kAttentionMask;
}

void Pipeline::addField(const std::string &name, const TensorSpec &spec,
                        const std::string &origin) {
  if (!fields_.try_emplace(name, spec).second)
    throw data_.error(transforms_.key,
                      fmt::format("they make a field '{}', but {} has one", name, path_));
  origins_[name] = origin;
}

void Pipeline::setSize(Extent size) {
  size_ = size;
  fields_[*image_] = {DType::F32, {stored_.channels, size.height, size.width}};
}

Extent Pipeline::sizeOfFirstImage() {
  const int64_t rows = prepare({*image_});
  for (int64_t row = 0;; ++row) {
    try {
      Record record;
      dataset_.read(row, record);
      return *sizeAfter(transforms_.image, record.picture.size());
    } catch (const Damage &damage) {
      if (!options_.skipsDamage || row + 1 == rows)
        throw Damage("{}: {}", placeOf(row, *image_), damage.what());
    }
  }
}

const Fields &Pipeline::fields() {
  if (!knowsShapes())
    setSize(sizeOfFirstImage());
  return fields_;
}

int64_t Pipeline::prepare(const std::set<std::string> &wanted) {
  for (const std::string &name : wanted)
    prepared_.insert(origins_.contains(name) ? origins_.at(name) : name);
  if (tokens_ && prepared_.contains(*tokens_))
    for (const auto &barring : barringFields_)
      prepared_.insert(barring.first);
  const int64_t rows = dataset_.prepare(prepared_);
  if (rows == 0)
    throw InputError("{}: it holds no examples", path_);
  return rows;
}

void Pipeline::requireTargets(const std::set<std::string> &taken) const {
  if (transforms_.mixup && transforms_.mixup->probability > 0 && taken.contains(*image_) &&
      taken.contains(*label_))
    for (const std::string &name : {field::kMixLabel, field::kMixWeight})
      if (!taken.contains(name))
        throw data_.error(
            transforms_.key,
            fmt::format("mixup blends two images, but the model uses '{}' without '{}'; weigh the "
                        "losses of {} and {} by {}, or remove mixup",
                        *label_, name, *label_, field::kMixLabel, field::kMixWeight));
  // Beside a target of any other kind, masking is noise that may well be meant.
  auto couldBeTarget = [&](const std::string &name) {
    return name != tokens_ && !barringFields_.contains(name) && name != field::kMaskedPositions &&
           name != field::kLength && name != "token_type_ids";
  };
  if (tokens_ && taken.contains(*tokens_) && std::ranges::none_of(taken, couldBeTarget))
    throw data_.error(
        transforms_.key,
        fmt::format("mask_tokens hides tokens of '{}', but the model does not use '{}', which "
                    "holds them; give it that field, or remove mask_tokens",
                    *tokens_, field::kLabels));
}

std::string Pipeline::placeOf(int64_t row, const std::string &field) const {
  return dataset_.placeOf(row, origins_.contains(field) ? origins_.at(field) : field);
}

Picture Pipeline::pictureOf(const std::vector<std::byte> &array) const {
  auto arrange = [&]<typename T>(const T *values) {
    if (array_->inPlanes)
      return Picture(interleaved(values, *stored_.size, stored_.channels));
    Raster<T> raster(*stored_.size, stored_.channels);
    std::copy_n(values, raster.values.size(), raster.values.begin());
    return Picture(std::move(raster));
  };
  if (array_->dtype == DType::U8)
    return arrange(reinterpret_cast<const uint8_t *>(array.data()));
  std::vector<float> floats(array.size() / bytesOf(array_->dtype));
  convertElements(array_->dtype, array.data(), DType::F32, floats.data(), std::ssize(floats));
  return arrange(floats.data());
}

std::vector<bool> Pipeline::barredTokens(const Record &record) const {
  std::vector<float> marks(fields_.at(*tokens_).elements());
  std::vector<bool> barred(marks.size());
  for (const auto &[name, byZero] : barringFields_) {
    convertElements(fields_.at(name).dtype, record.fields.at(name).data(), DType::F32, marks.data(),
                    std::ssize(marks));
    for (size_t i = 0; i < marks.size(); ++i)
      barred[i] = barred[i] || (marks[i] == 0) == byZero;
  }
  return barred;
}

void Pipeline::makeImage(int64_t row, const Random &random, Record &record) const {
  if (array_)
    record.picture = pictureOf(record.fields.at(*image_));
  const Extent size = transformImage(transforms_.image, random, record.picture, *size_,
                                     record.make<float>(*image_, fields_.at(*image_).elements()));
  if (size != *size_)
    throw InputError(
        "{}: the {} image comes out as {} x {} pixels, but the first as {} x {}; add a "
        "crop to {}, or a resize to [height, width]",
        placeOf(row, *image_), record.picture.fileType(), size.height, size.width, size_->height,
        size_->width, transforms_.key);
}

void Pipeline::make(int64_t row, const Random &random, Record &record) const {
  auto isRead = [&](const std::optional<std::string> &name) {
    return name && prepared_.contains(*name);
  };
  try {
    dataset_.read(row, record);
    if (isRead(image_))
      makeImage(row, random.fork(kImageStream), record);
  } catch (const Damage &damage) {
    throw Damage("{}: {}", placeOf(row, image_.value_or(*prepared_.begin())), damage.what());
  }
  record.picture = {};
  if (isRead(label_)) {
    record.fields[field::kMixLabel] = record.fields.at(*label_);
    record.make<float>(field::kMixWeight)[0] = 1;
  }
  if (isRead(tokens_)) {
    widenToI64(dataset_.description().fields.at(*tokens_).dtype, record.fields.at(*tokens_));
    maskTokens(*transforms_.maskTokens, random.fork(kMaskStream), *tokens_, barredTokens(record),
               record);
  }
}

float Pipeline::drawMixWeight(Random random) const {
  const std::optional<transform::Mixup> &mixup = transforms_.mixup;
  return mixup && random.chance(mixup->probability) ? static_cast<float>(random.beta(mixup->alpha))
                                                    : 1;
}

void Pipeline::mix(Record &own, Record &partner, float weight, Record &mixed) const {
  mixed.fields = own.fields;
  if (prepared_.contains(*label_)) {
    mixed.fields[field::kMixLabel] = partner.fields.at(*label_);
    mixed.get<float>(field::kMixWeight)[0] = weight;
  }
  if (!prepared_.contains(*image_))
    return;
  const std::span<float> values = mixed.get<float>(*image_), other = partner.get<float>(*image_);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = weight * values[i] + (1 - weight) * other[i];
}

} // namespace dtc::data
