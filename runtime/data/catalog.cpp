#include "runtime/data/catalog.h"

#include "runtime/data/formats/formats.h"

#include <cmath>

namespace dtc::data {

Catalog::Catalog(const Recipe &recipe, const Options &options)
    : recipe_(recipe), warns_(options.warns),
      names_(*recipe.data.options, options.earlierRun, [this]() -> Dataset & {
        return dataset(has(Split::Training)     ? Split::Training
                       : has(Split::Validation) ? Split::Validation
                                                : Split::Test);
      }) {}

const std::string &Catalog::pathOf(Split split) const {
  const Recipe::Data &data = recipe_.data;
  if (split == Split::Test)
    return data.test;
  return split == Split::Training || data.validationFraction ? data.train : data.validation;
}

Dataset &Catalog::dataset(Split split) {
  using Opener = std::unique_ptr<Dataset> (*)(const Source &);
  static const std::map<std::string, Opener> kFormats = {
      {"arrays", openArrays},     {"idx", openIdx},
      {"cifar", openCifar},       {"image_folder", openImageFolder},
      {"tfrecord", openTfRecord}, {"image_text", openImageText},
      {"tokens", openTokens},     {"text", openText}};

  if (split == Split::Validation && recipe_.data.validationFraction)
    split = Split::Training;
  std::unique_ptr<Dataset> &dataset = datasets_[split];
  if (dataset)
    return *dataset;
  auto warnOnce = [this](std::string_view message) {
    if (warns_)
      warn(message);
  };
  Source source{pathOf(split), split == Split::Training, *recipe_.data.options, names_, warnOnce};
  for (const Split other : {Split::Validation, Split::Test})
    if (source.isTraining && has(other) && pathOf(other) != source.path)
      source.heldOut.push_back(pathOf(other));
  dataset = kFormats.at(recipe_.data.format)(source);
  return *dataset;
}

Pipeline Catalog::pipeline(Split split) {
  return {recipe_, dataset(split), pathOf(split), split == Split::Training};
}

Examples Catalog::examples(Split split, int64_t rows) const {
  const Recipe::Data &data = recipe_.data;
  const bool isStream = data.format == "tokens" || data.format == "text";
  Examples all(rows, data.options->contiguous ? Examples::Kind::Streams
                     : isStream               ? Examples::Kind::Consecutive
                                              : Examples::Kind::Independent);
  if (split == Split::Test || !data.validationFraction)
    return all;
  const int64_t count = std::llround(*data.validationFraction * static_cast<double>(rows));
  if (count == 0 || count == rows)
    throw recipe_.error("data.validation",
                        fmt::format("{} of the {} examples in {} leaves none for {}",
                                    *data.validationFraction, rows, data.train,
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
