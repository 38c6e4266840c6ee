#include "frontends/step/inputs.h"

#include "runtime/data/dataset.h"
#include "support/nearest_name.h"

namespace dtc {
namespace {

template <typename Map>
std::vector<std::string> keysOf(const Map &map) {
  auto keys = llvm::make_first_range(map);
  return {keys.begin(), keys.end()};
}

void checkNames(const Recipe &recipe, std::string_view table, const std::vector<std::string> &names,
                const std::vector<Model::Input> &inputs) {
  std::vector<std::string> known;
  known.reserve(inputs.size());
  for (const Model::Input &input : inputs)
    known.push_back(input.name);
  for (const std::string &name : names)
    if (!llvm::is_contained(known, name))
      throw recipe.error(fmt::format("{}.{}", table, name),
                         fmt::format("the model has no such input; it takes {}{}",
                                     fmt::join(known, ", "), didYouMean(name, known)));
}

std::optional<TensorSpec> statedType(const Recipe &recipe, const Model::Input &input) {
  auto stated = recipe.data.shapes.find(input.name);
  if (stated == recipe.data.shapes.end())
    return input.example;
  if (input.example && input.example != stated->second)
    throw recipe.error(
        "data.shapes." + input.name,
        fmt::format("the model takes {}, not {}", input.example->str(), stated->second.str()));
  return stated->second;
}

} // namespace

std::map<std::string, TensorSpec> resolveInputs(const Recipe &recipe,
                                                const std::vector<Model::Input> &inputs) {
  checkNames(recipe, "data.shapes", keysOf(recipe.data.shapes), inputs);
  checkNames(recipe, "data.inputs", keysOf(recipe.data.inputs), inputs);
  auto isNeeded = [&](const Model::Input &input) {
    return !input.isOptional || recipe.data.inputs.contains(input.name);
  };
  std::map<std::string, TensorSpec> types;
  const Model::Input *open = nullptr;
  for (const Model::Input &input : inputs) {
    if (std::optional<TensorSpec> type = statedType(recipe, input))
      types[input.name] = *type;
    else if (!open && (isNeeded(input) || recipe.data.shapes.empty()))
      open = &input;
  }
  if (!open)
    return types;
  if (recipe.data.train.empty())
    throw recipe.error("data.train",
                       fmt::format("missing, so the type of the model's input '{0}' is unknown; "
                                   "give the data, or data.shapes.{0}",
                                   open->name));

  DataDescription data = describeData(recipe.data.format, recipe.data.train);
  for (const Model::Input &input : inputs) {
    std::string field = recipe.data.fieldOf(input.name);
    if (auto found = data.fields.find(field); found != data.fields.end())
      types.insert({input.name, found->second});
    else if (isNeeded(input))
      throw recipe.error(
          "data.inputs." + input.name,
          fmt::format("{} has no field '{}' for this input of the model; name one of "
                      "its fields: {}",
                      recipe.data.train, field, fmt::join(keysOf(data.fields), ", ")));
  }
  return types;
}

} // namespace dtc
