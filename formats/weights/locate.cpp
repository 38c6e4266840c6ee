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
    else if (!chosen->hasValuesOf(found))
      mismatches.untied.emplace_back(found.nameInFile, chosen->nameInFile);
  }
  if (wanted.isLoaded && !isPresent) {
    mismatches.missing.push_back({wanted.names.front(), wanted.spec, ""});
    mismatches.lacksOwnValues |= !wanted.hasOwnValues;
  }
  return chosen;
}

} // namespace

bool isFresh(const Recipe::Model &table, const std::vector<std::string> &names) {
  return std::ranges::any_of(table.fresh, [&](const std::string &glob) {
    return std::ranges::any_of(names, [&](const auto &name) { return matchesGlob(glob, name); });
  });
}

PiecesByState locate(const Recipe::Model &table, const std::vector<ModelTensor> &model) {
  Shapes shapes;
  for (const ModelTensor &tensor : model)
    for (const std::string &name : tensor.names)
      shapes[name] = tensor.spec.shape;
  FileTensors file = applyRules(table, readWeightsFile(table.weights), shapes);
  stackExperts(file, shapes);

  PiecesByState pieces;
  Mismatches mismatches;
  for (const ModelTensor &tensor : model)
    if (std::optional<FileTensor> found = claim(tensor, file, mismatches))
      pieces[tensor.names.front()] = std::move(found->pieces);
  for (const auto &[name, tensor] : file)
    if (!isFresh(table, {name}))
      mismatches.unexpected.push_back({name, tensor.spec, tensor.nameInFile});
  if (!mismatches.empty())
    throw table.error("model.weights", fmt::format("{} does not fit the model{}", table.weights,
                                                   mismatches.describe()));
  return pieces;
}

PiecesByState relocate(const Recipe::Model &table, const fb::PlanT &plan) {
  const std::string compiled = Recipe::parse(plan.recipe, "plan").model.weights;
  bool isStale = table.weights != compiled;
  if (compiled.empty() != table.weights.empty())
    throw table.error("model.weights", "a compiled plan can only change which weights it loads; "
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
    const bool isInArchive = !state->pieces.empty() && state->pieces.front()->path == table.source;
    tensor.isLoaded =
        state->role != fb::Role::Constant && !isInArchive && !isFresh(table, tensor.names);
    isStale |= tensor.isLoaded && state->pieces.empty();
    model.push_back(std::move(tensor));
  }
  return isStale ? locate(table, model) : PiecesByState();
}

} // namespace dtc::weights
