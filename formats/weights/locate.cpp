#include "formats/weights/locate.h"

#include "formats/weights/experts.h"
#include "formats/weights/mismatches.h"
#include "formats/weights/rules.h"
#include "formats/weights/weights_file.h"
#include "support/glob.h"

#include <algorithm>
#include <fmt/format.h>

namespace dtc::weights {
namespace {

/// Integers for a float parameter are quantised weights, which mean nothing without their scales.
/// A buffer takes any type, as in PyTorch: masks are published as floats, bytes and booleans.
bool fits(const FileTensor &found, const ModelTensor &wanted) {
  return found.spec.shape == wanted.spec.shape &&
         (!wanted.isParameter || isFloat(found.spec.dtype) == isFloat(wanted.spec.dtype));
}

/// Takes all of the tensor's names out of `file`. One is enough.
std::optional<FileTensor> claim(const ModelTensor &wanted, FileTensors &file,
                                Mismatches &mismatches) {
  std::optional<FileTensor> chosen;
  bool isPresent = false;
  for (const std::string &name : wanted.names) {
    const auto node = file.extract(name);
    if (!node || !wanted.isLoaded)
      continue;
    isPresent = true;
    const FileTensor &found = node.mapped();
    if (!fits(found, wanted))
      mismatches.misfits.push_back({{name, found.spec, found.nameInFile}, wanted.spec});
    else if (!chosen)
      chosen = found;
    else if (!chosen->seemsEqual(found))
      mismatches.untied.emplace_back(found.nameInFile, chosen->nameInFile);
  }
  if (wanted.isLoaded && !isPresent) {
    mismatches.missing.push_back({wanted.names.front(), wanted.spec, ""});
    mismatches.lacksOwnValues |= !wanted.hasOwnValues;
  }
  return chosen;
}

} // namespace

bool isFresh(const Recipe &recipe, const std::vector<std::string> &names) {
  return std::ranges::any_of(recipe.model.fresh, [&](const std::string &glob) {
    return std::ranges::any_of(names, [&](const auto &name) { return matchesGlob(glob, name); });
  });
}

PiecesByState locate(const Recipe &recipe, const std::vector<ModelTensor> &model) {
  Shapes shapes;
  for (const ModelTensor &tensor : model)
    for (const std::string &name : tensor.names)
      shapes[name] = tensor.spec.shape;
  FileTensors file = applyRules(recipe, readWeightsFile(recipe.model.weights), shapes);
  stackExperts(file, shapes);

  PiecesByState pieces;
  Mismatches mismatches;
  for (const ModelTensor &tensor : model)
    if (std::optional<FileTensor> found = claim(tensor, file, mismatches))
      pieces[tensor.names.front()] = std::move(found->pieces);
  for (const auto &[name, tensor] : file)
    if (!isFresh(recipe, {name}))
      mismatches.unexpected.push_back({name, tensor.spec, tensor.nameInFile});
  if (!mismatches.empty())
    throw recipe.error("model.weights", fmt::format("{} does not fit the model{}",
                                                    recipe.model.weights, mismatches.describe()));
  return pieces;
}

PiecesByState relocate(const Recipe &recipe, const fb::PlanT &plan) {
  const std::string compiled = Recipe::parse(plan.recipe, "plan").model.weights;
  bool isStale = recipe.model.weights != compiled;
  if (compiled.empty() != recipe.model.weights.empty())
    throw recipe.error("model.weights", "a compiled plan can only change which weights it loads; "
                                        "recompile, giving this --set to `dtc compile`");
  if (compiled.empty())
    return {};
  std::vector<ModelTensor> model;
  for (const auto &state : plan.state) {
    if (state->role != fb::Role::Parameter && state->role != fb::Role::Buffer &&
        state->role != fb::Role::Constant)
      continue;
    ModelTensor tensor{.names = {state->tensor->name},
                       .spec = specOf(*state->tensor),
                       .isParameter = state->role == fb::Role::Parameter};
    tensor.names.insert(tensor.names.end(), state->aliases.begin(), state->aliases.end());
    const bool isInArchive =
        !state->pieces.empty() && state->pieces.front()->path == recipe.model.source;
    tensor.isLoaded =
        state->role != fb::Role::Constant && !isInArchive && !isFresh(recipe, tensor.names);
    isStale |= tensor.isLoaded && state->pieces.empty();
    model.push_back(std::move(tensor));
  }
  return isStale ? locate(recipe, model) : PiecesByState();
}

} // namespace dtc::weights
