#include "compiler/emit/job.h"

#include "support/error.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace dtc {
namespace {

/// A string, and a list of [key, value, guards], in which a guard is [comparison, bound, message].
constexpr StringLiteral kRecipe = "dtc.recipe", kHyperparameters = "dtc.hyperparameters";
constexpr StringLiteral kProvenance = "dtc.provenance";

template <typename Expected>
Expected expect(Attribute attribute) {
  if (auto found = dyn_cast_if_present<Expected>(attribute))
    return found;
  throw InputError("{} is damaged", kHyperparameters.str());
}

template <typename Expected>
Expected field(Attribute list, size_t index) {
  auto fields = expect<ArrayAttr>(list);
  return expect<Expected>(index < fields.size() ? fields[index] : nullptr);
}

fb::Comparison comparisonNamed(StringRef name) {
  for (fb::Comparison comparison : fb::EnumValuesComparison())
    if (name == fb::EnumNameComparison(comparison))
      return comparison;
  throw InputError("{}: there is no comparison '{}'", kHyperparameters.str(), name.str());
}

} // namespace

void attachJob(ModuleOp module, StringRef recipe, StringRef provenance,
               ArrayRef<fb::HyperparameterT> hyperparameters) {
  Builder b(module);
  SmallVector<Attribute> entries;
  for (const fb::HyperparameterT &hyperparameter : hyperparameters) {
    SmallVector<Attribute> guards;
    for (const auto &guard : hyperparameter.guards)
      guards.push_back(
          b.getArrayAttr({b.getStringAttr(fb::EnumNameComparison(guard->comparison)),
                          b.getF64FloatAttr(guard->bound), b.getStringAttr(guard->message)}));
    entries.push_back(
        b.getArrayAttr({b.getStringAttr(hyperparameter.key),
                        b.getF64FloatAttr(hyperparameter.value), b.getArrayAttr(guards)}));
  }
  module->setAttr(kRecipe, b.getStringAttr(recipe));
  module->setAttr(kProvenance, b.getStringAttr(provenance));
  module->setAttr(kHyperparameters, b.getArrayAttr(entries));
}

std::optional<std::string> recipeOf(ModuleOp module) {
  auto recipe = module->getAttrOfType<StringAttr>(kRecipe);
  return recipe ? std::optional(recipe.str()) : std::nullopt;
}

void emitJob(ModuleOp module, fb::PlanT &plan) {
  std::optional<std::string> recipe = recipeOf(module);
  if (!recipe)
    return;
  plan.recipe = *recipe;
  if (auto provenance = module->getAttrOfType<StringAttr>(kProvenance))
    plan.provenance = provenance.str();
  for (Attribute entry : expect<ArrayAttr>(module->getAttr(kHyperparameters))) {
    auto &hyperparameter =
        *plan.hyperparameters.emplace_back(std::make_unique<fb::HyperparameterT>());
    hyperparameter.key = field<StringAttr>(entry, 0).str();
    hyperparameter.value = field<FloatAttr>(entry, 1).getValueAsDouble();
    for (Attribute guard : field<ArrayAttr>(entry, 2))
      hyperparameter.guards.push_back(std::make_unique<fb::GuardT>(
          fb::GuardT{.comparison = comparisonNamed(field<StringAttr>(guard, 0)),
                     .bound = field<FloatAttr>(guard, 1).getValueAsDouble(),
                     .message = field<StringAttr>(guard, 2).str()}));
  }
}

} // namespace dtc
