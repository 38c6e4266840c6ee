#include "formats/recipe/data_table.h"

#include "formats/recipe/transforms_table.h"
#include "support/nearest_name.h"

#include <algorithm>
#include <charconv>
#include <fmt/format.h>
#include <limits>

namespace dtc {
namespace {

using Folder = std::filesystem::path;
using Names = std::vector<std::string>;

constexpr int64_t kMaxElements = int64_t{1} << 40;
constexpr int64_t kMaxRank = 16;
/// A failed check reports its row in 32 bits.
constexpr int64_t kMaxBatchSize = std::numeric_limits<int32_t>::max();
constexpr int64_t kMaxIds = std::numeric_limits<int32_t>::max();
constexpr int64_t kMaxSequenceLength = 1 << 24;

/// The keys that only some formats take.
const std::map<std::string, Names> kKeysOfFormat = {
    {"arrays", {"channels", "fields.image", "fields.label", "fields.tokens", "contiguous"}},
    {"idx", {"channels"}},
    {"cifar", {"channels", "fields.label"}},
    {"image_folder", {"channels", "classes"}},
    {"tfrecord", {"channels", "fields.image", "fields.label", "first_label"}},
    {"image_text",
     {"channels", "fields.image", "fields.label", "fields.caption", "first_label",
      "sequence_length", "vocabulary", "vocabulary_size", "caption_tokens"}},
    {"tokens", {"sequence_length", "contiguous", "token_type"}},
    {"text", {"fields.text", "sequence_length", "contiguous", "vocabulary", "vocabulary_size"}}};

/// "f32[3,224,224]".
std::optional<TensorSpec> parseSpec(std::string text) {
  std::erase(text, ' ');
  size_t open = text.find('[');
  std::optional<DType> dtype = parseDType(text.substr(0, open));
  if (!dtype || open == std::string::npos || !text.ends_with(']'))
    return std::nullopt;
  TensorSpec spec{*dtype};
  int64_t elements = 1;
  const char *last = text.data() + text.size() - 1;
  for (const char *next = text.data() + open + 1; next < last; ++next) {
    int64_t size = 0;
    auto [end, error] = std::from_chars(next, last, size);
    if (error != std::errc() || size < 1 || size > kMaxElements / elements ||
        (end != last && *end != ',') || std::ssize(spec.shape) == kMaxRank)
      return std::nullopt;
    elements *= size;
    spec.shape.push_back(size);
    next = end;
  }
  return spec;
}

/// Reads a string that must be one of `choices`. An absent key stays out of the resolved recipe.
void readChoice(TableReader &table, const std::string &key, const Names &choices,
                std::string &field) {
  if (!table.get(key))
    return;
  table.read(key, field);
  if (std::ranges::count(choices, field) == 0)
    throw table.error(key,
                      fmt::format("expected one of \"{}\", but found \"{}\"{}",
                                  fmt::join(choices, "\", \""), field, didYouMean(field, choices)));
}

void readFormat(TableReader &table, std::string &format) {
  Names formats;
  formats.reserve(kKeysOfFormat.size());
  for (const auto &known : kKeysOfFormat)
    formats.push_back(known.first);
  table.read("format", format);
  readChoice(table, "format", formats, format);
}

void refuseKeysOfOtherFormats(TableReader &table, const std::string &format,
                              const DataOptions &options) {
  Names stated = table.keys();
  for (const auto &field : options.fields)
    stated.push_back("fields." + field.first);
  for (const std::string &key : stated) {
    Names takers;
    for (const auto &[name, keys] : kKeysOfFormat)
      if (std::ranges::count(keys, key) != 0)
        takers.push_back(name);
    if (!takers.empty() && std::ranges::count(takers, format) == 0)
      throw table.error(key, fmt::format("the format \"{}\" has no use for this key; it is for {}",
                                         format, fmt::join(takers, ", ")));
  }
}

void readPaths(TableReader &table, const Folder &folder, Recipe::Data &data) {
  data.train = table.path("train", folder);
  if (const Setting *validation = table.get("validation"); validation && validation->number()) {
    data.validationFraction = table.positiveNumber("validation");
    if (*data.validationFraction >= 1)
      throw table.expected("validation", "a path, or a fraction of data.train below 1");
  } else {
    data.validation = table.path("validation", folder);
  }
  data.test = table.path("test", folder);
}

void readInputs(TableReader &table, Recipe::Data &data) {
  TableReader shapes = table.table("shapes");
  shapes.setUse(KeyUse::Compiled);
  for (const std::string &input : shapes.keys()) {
    const auto *text = shapes.get(input)->as<std::string>();
    std::optional<TensorSpec> spec = text ? parseSpec(*text) : std::nullopt;
    if (!spec)
      throw shapes.expected(input, R"(the type of one example, such as "f32[3,32,32]" or "i64[]")");
    data.shapes[input] = *spec;
  }
  TableReader inputs = table.table("inputs");
  for (const std::string &input : inputs.keys())
    inputs.read(input, data.inputs[input]);
}

int64_t usualWorkers(const DataOptions &options, std::string_view target) {
  if (!options.decodesImages && options.training.image.empty())
    return 1;
  // A GPU leaves its host's cores free, and takes far more images than they would.
  return target.starts_with("cuda") ? 8 : 2;
}

void readLoading(TableReader &table, std::string_view target, DataOptions &options) {
  std::string onDamage = "stop";
  readChoice(table, "on_damage", {"stop", "skip"}, onDamage);
  options.skipsDamage = onDamage == "skip";
  options.workers = table.integer("workers", 1, 256).value_or(usualWorkers(options, target));
  options.prefetch = table.integer("prefetch", 1, 1024).value_or(options.prefetch);
}

void readRecords(TableReader &table, const std::string &format, DataOptions &options) {
  if (table.get("fields")) {
    TableReader fields = table.table("fields");
    for (const char *role : {"image", "label", "caption", "text", "tokens"})
      if (fields.get(role))
        fields.read(role, options.fields[role]);
    if (format == "cifar" && options.fields.contains("label"))
      readChoice(fields, "label", {"fine", "coarse"}, options.fields["label"]);
    fields.finish();
  }
  options.channels = table.integer("channels", 1, format == "arrays" ? kMaxIds : 3);
  if (options.channels == 2 && format != "arrays")
    throw table.expected("channels", "1 or 3");
  options.classes = table.integer("classes", 1, kMaxIds);
  table.setUse("classes", KeyUse::Compiled);
  options.firstLabel = table.integer("first_label", 0, kMaxIds);
}

void readVocabulary(TableReader &table, const Folder &folder, DataOptions &options) {
  if (table.get("vocabulary"))
    table.read("vocabulary", options.vocabulary);
  if (options.vocabulary.empty())
    throw table.expected("vocabulary", R"("words", "bytes" or the path of a list of words)");
  if (options.vocabulary != "words" && options.vocabulary != "bytes")
    options.vocabulary = table.path("vocabulary", folder);
  options.vocabularySize = table.integer("vocabulary_size", 3, kMaxIds);
  table.setUse("vocabulary_size", KeyUse::Compiled);
  if (options.vocabulary == "bytes" && options.vocabularySize.value_or(256) != 256)
    throw table.expected("vocabulary_size", "256 for a vocabulary of bytes");
  options.captionTokens = table.path("caption_tokens", folder);
  for (const char *key : {"vocabulary", "vocabulary_size", "sequence_length"})
    if (!options.captionTokens.empty() && table.get(key))
      throw table.error(key, "the tokenizer that wrote data.caption_tokens has decided this");
}

void readSequences(TableReader &table, const std::string &format, DataOptions &options) {
  options.sequenceLength = table.integer("sequence_length", 1, kMaxSequenceLength);
  if (!options.sequenceLength && (format == "tokens" || format == "text"))
    throw table.error("sequence_length", "missing; give the number of tokens in one example");
  if (table.get("contiguous"))
    table.read("contiguous", options.contiguous);
  readChoice(table, "token_type", {"u16", "u32", "i32"}, options.tokenType);
}

void readOrder(TableReader &table, bool contiguous, Recipe::Data &data) {
  table.read("batch_size", data.batchSize, 1, kMaxBatchSize);
  table.setUse("batch_size", KeyUse::Compiled);
  data.shuffle = !contiguous;
  table.read("shuffle", data.shuffle);
  if (data.shuffle && contiguous)
    throw table.error("shuffle", "contiguous streams cannot be shuffled; set it to false");
}

/// Some keys of a format mean something only beside others.
void refuseIdleKeys(TableReader &table, const std::string &format, const DataOptions &options) {
  auto require = [&](const char *key, bool isStated, bool hasUse, std::string_view what) {
    if (isStated && !hasUse)
      throw table.error(key, fmt::format("it has no effect without {}", what));
  };
  auto names = [&](const char *role) { return options.fields.contains(role); };
  const Transforms &training = options.training, &evaluation = options.evaluation;
  require("on_damage", options.skipsDamage, options.decodesImages,
          "a format whose records can be skipped: image_folder, tfrecord or image_text");
  if (format == "arrays") {
    const bool hasImages = training.mixup || !training.image.empty() || !evaluation.image.empty();
    require("channels", options.channels.has_value(), hasImages, "transforms of images");
    require("fields.image", names("image"), hasImages,
            "transforms of images; data.inputs says which array feeds the model");
    require("fields.label", names("label"), training.mixup.has_value(),
            "mixup; data.inputs says which array feeds the model");
    require("fields.tokens", names("tokens"), training.maskTokens || evaluation.maskTokens,
            "mask_tokens");
  } else if (format == "image_text") {
    require("first_label", options.firstLabel.has_value(), names("label"), "data.fields.label");
    for (const char *key : {"vocabulary", "vocabulary_size"})
      require(key, table.get(key) != nullptr, options.sequenceLength.has_value(),
              "data.sequence_length");
  }
}

} // namespace

void readData(TableReader table, const Folder &folder, std::string_view target,
              Recipe::Data &data) {
  // Data of another type or shape than the plan's is refused when it is opened.
  table.setUse(KeyUse::Loop);
  DataOptions options;
  readFormat(table, data.format);
  options.decodesImages =
      data.format == "image_folder" || data.format == "tfrecord" || data.format == "image_text";
  readRecords(table, data.format, options);
  refuseKeysOfOtherFormats(table, data.format, options);
  readPaths(table, folder, data);
  readInputs(table, data);
  readVocabulary(table, folder, options);
  readSequences(table, data.format, options);
  readOrder(table, options.contiguous, data);
  readTransforms(table, options);
  readLoading(table, target, options);
  table.finish();
  refuseIdleKeys(table, data.format, options);
  data.options = std::make_shared<const DataOptions>(std::move(options));
}

} // namespace dtc
