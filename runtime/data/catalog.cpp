#include "runtime/data/catalog.h"

#include "runtime/data/formats/formats.h"

#include <cmath>

namespace dtc::data {

Catalog::Catalog(const Recipe::Data &data, const Options &options)
    : data_(data), seed_(options.seed), warns_(options.warns),
      names_(*data.options, options.earlierRun, [this]() -> Dataset & {
        return dataset(has(Split::Training)     ? Split::Training
                       : has(Split::Validation) ? Split::Validation
                                                : Split::Test);
      }) {}

const std::string &Catalog::pathOf(Split split) const {
  if (split == Split::Test)
    return data_.test;
  return split == Split::Training || data_.validationFraction ? data_.train : data_.validation;
}

Dataset &Catalog::dataset(Split split) {
  using Opener = std::unique_ptr<Dataset> (*)(const Source &);
  static const std::map<std::string, Opener> kFormats = {
      {"arrays", openArrays},     {"idx", openIdx},
      {"cifar", openCifar},       {"image_folder", openImageFolder},
      {"tfrecord", openTfRecord}, {"image_text", openImageText},
      {"tokens", openTokens},     {"text", openText}};

  if (split == Split::Validation && data_.validationFraction)
    split = Split::Training;
  std::unique_ptr<Dataset> &dataset = datasets_[split];
  if (dataset)
    return *dataset;
  auto warnOnce = [this](std::string_view message) {
    if (warns_)
      warn(message);
  };
  Source source{pathOf(split), split == Split::Training, *data_.options, names_, warnOnce};
  for (const Split other : {Split::Validation, Split::Test})
    if (source.isTraining && has(other) && pathOf(other) != source.path)
      source.heldOut.push_back(pathOf(other));
  dataset = kFormats.at(data_.format)(source);
  return *dataset;
}

Pipeline Catalog::pipeline(Split split) {
  return {data_, dataset(split), pathOf(split), split == Split::Training};
}

Examples Catalog::examples(Split split, int64_t rows) const {
  const bool isStream = data_.format == "tokens" || data_.format == "text";
  Examples all(rows, data_.options->contiguous ? Examples::Kind::Streams
                     : isStream                ? Examples::Kind::Consecutive
                                               : Examples::Kind::Independent);
  if (split == Split::Test || !data_.validationFraction)
    return all;
  const int64_t count = std::llround(*data_.validationFraction * static_cast<double>(rows));
  if (count == 0 || count == rows)
    throw data_.error("data.validation",
                      fmt::format("{} of the {} examples in {} leaves none for {}",
                                  *data_.validationFraction, rows, data_.train,
                                  count == 0 ? "validation" : "training"));
  const Examples held = all.holdOut(count);
  return split == Split::Training ? all : held;
}

void Catalog::warn(std::string_view message) {
  constexpr size_t kMaxWarnings = 100;
  const std::lock_guard lock(mutex_);
  if (warnings_.size() == kMaxWarnings || !warnings_.emplace(message).second)
    return;
  fmt::print(stderr, "warning: {}\n", message);
  if (warnings_.size() == kMaxWarnings)
    fmt::print(stderr, "warning: further damage in the data is not listed\n");
}

} // namespace dtc::data
