#include "driver/data_shapes.h"

#include "runtime/data/catalog.h"
#include "support/nearest_name.h"

namespace dtc {
namespace {

constexpr std::string_view kClassesKey = "data.classes";
constexpr std::string_view kVocabularySizeKey = "data.vocabulary_size";

template <typename Map>
std::vector<std::string> keysOf(const Map &map) {
  auto keys = llvm::make_first_range(map);
  return {keys.begin(), keys.end()};
}

void checkNames(const Recipe::Data &table, std::string_view prefix,
                const std::vector<std::string> &names, const std::vector<Model::Input> &inputs) {
  std::vector<std::string> known;
  known.reserve(inputs.size());
  for (const Model::Input &input : inputs)
    known.push_back(input.name);
  for (const std::string &name : names)
    if (!llvm::is_contained(known, name))
      throw table.error(fmt::format("{}.{}", prefix, name),
                        fmt::format("the model has no such input; it takes {}{}",
                                    fmt::join(known, ", "), didYouMean(name, known)));
}

std::optional<TensorSpec> statedType(const Recipe::Data &table, const Model::Input &input) {
  auto stated = table.shapes.find(input.name);
  if (stated == table.shapes.end())
    return input.example;
  if (input.example && input.example != stated->second)
    throw table.error(
        "data.shapes." + input.name,
        fmt::format("the model takes {}, not {}", input.example->str(), stated->second.str()));
  return stated->second;
}

/// Empty if they depend on data, and the recipe names none.
std::optional<data::Fields> describeFields(const Recipe::Data &table) {
  const bool hasData = !table.train.empty();
  if (!hasData && (table.format == "arrays" || table.format == "idx"))
    return std::nullopt;
  data::Catalog catalog(table, {});
  data::Pipeline pipeline = catalog.pipeline(data::Split::Training);
  if (!hasData && !pipeline.knowsShapes())
    return std::nullopt;
  return pipeline.fields();
}

/// What the key "data.classes" or "data.vocabulary_size" states, or else the training data has.
int64_t sizeOfData(const Recipe::Data &table, const std::string &key) {
  const DataOptions &options = *table.options;
  const bool isClasses = key == kClassesKey;
  if (const std::optional<int64_t> stated = isClasses ? options.classes : options.vocabularySize)
    return *stated;
  const std::string &format = table.format;
  if (isClasses ? format != "image_folder" && format != "cifar"
                : (format != "text" && format != "image_text") || !options.captionTokens.empty())
    throw table.error("model.args", fmt::format("this data has no {}; give the number", key));
  if (table.train.empty() && (isClasses || options.vocabulary == "words"))
    throw table.error(key, "missing, as is data.train, but model.args refers to it");
  data::Catalog catalog(table, {});
  if (!isClasses)
    return catalog.names().vocabulary().size();
  if (catalog.names().classes().empty())
    throw table.error("model.args",
                      fmt::format("{} does not name its classes; give their number", table.train));
  return std::ssize(catalog.names().classes());
}

} // namespace

Recipe withSizesOfData(Recipe recipe) {
  for (auto &[name, setting] : recipe.model.args)
    if (const auto *key = setting.as<std::string>();
        key && (*key == kClassesKey || *key == kVocabularySizeKey))
      setting.value = sizeOfData(recipe.data, *key);
  return recipe;
}

std::map<std::string, TensorSpec> resolveInputs(const Recipe::Data &table,
                                                const std::vector<Model::Input> &inputs) {
  checkNames(table, "data.shapes", keysOf(table.shapes), inputs);
  checkNames(table, "data.inputs", keysOf(table.inputs), inputs);
  auto isNeeded = [&](const Model::Input &input) {
    return !input.isOptional || table.inputs.contains(input.name);
  };
  std::map<std::string, TensorSpec> types;
  const Model::Input *open = nullptr;
  for (const Model::Input &input : inputs) {
    if (std::optional<TensorSpec> type = statedType(table, input))
      types[input.name] = *type;
    else if (!open && (isNeeded(input) || table.shapes.empty()))
      open = &input;
  }
  if (!open)
    return types;
  const std::optional<data::Fields> fields = describeFields(table);
  if (!fields)
    throw table.error("data.train",
                      fmt::format("missing, so the type of the model's input '{0}' is unknown; "
                                  "give the data, or data.shapes.{0}",
                                  open->name));

  for (const Model::Input &input : inputs) {
    std::string field = table.fieldOf(input.name);
    if (auto found = fields->find(field); found != fields->end())
      types.insert({input.name, found->second});
    else if (isNeeded(input))
      throw table.error("data.inputs." + input.name,
                        fmt::format("{} has no field '{}' for this input of the model; name one of "
                                    "its fields: {}",
                                    table.train.empty() ? "the data" : table.train, field,
                                    fmt::join(keysOf(*fields), ", ")));
  }
  return types;
}

} // namespace dtc
