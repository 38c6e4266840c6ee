#include "runtime/run/settings.h"

#include "formats/plan/programs.h"
#include "runtime/run/run_record.h"
#include "support/nearest_name.h"

#include <algorithm>
#include <filesystem>

namespace dtc {
namespace {

bool holds(const fb::GuardT &guard, double value) {
  switch (guard.comparison) {
  case fb::Comparison::Equal:
    return value == guard.bound;
  case fb::Comparison::NotEqual:
    return value != guard.bound;
  case fb::Comparison::Less:
    return value < guard.bound;
  case fb::Comparison::LessEqual:
    return value <= guard.bound;
  case fb::Comparison::Greater:
    return value > guard.bound;
  case fb::Comparison::GreaterEqual:
    return value >= guard.bound;
  }
  return false;
}

InputError recompile(const std::string &key, std::string_view cause, std::string_view hint = "") {
  return InputError("{}: {}: {}; recompile, giving this --set to `dtc compile`{}", kCommandLine,
                    key, cause, hint);
}

double checkedValue(const Recipe &recipe, const fb::HyperparameterT &hyperparameter) {
  const std::string &key = hyperparameter.key;
  const std::optional<double> value = recipe.number(key);
  if (!value)
    throw recompile(key, "the plan needs a value for it, which the override takes away");
  // A value that is wrong in itself would not compile either, so say that first.
  for (const auto &guard : hyperparameter.guards)
    if (!holds(*guard, *value) && !guard->message.empty())
      throw recipe.error(key, guard->message);
  if (!satisfiesGuards(hyperparameter, *value))
    throw recompile(key, fmt::format("{} needs another program than the one compiled for {}",
                                     *value, hyperparameter.value));
  return *value;
}

/// Whether an override made a list that is too short to have the element `key`.
bool isCutFromList(const Recipe &recipe, const std::string &key) {
  const Setting *parent = recipe.find(key.substr(0, key.rfind('.')));
  return parent != nullptr && parent->as<Setting::List>() != nullptr && !recipe.find(key);
}

bool readsInput(const fb::PlanT &plan, const std::string &name) {
  auto isNamed = [&](const auto &input) { return input->name == name; };
  return std::ranges::any_of(trainingProgram(plan).inputs, isNamed) ||
         (evaluationProgram(plan) && std::ranges::any_of(evaluationProgram(plan)->inputs, isNamed));
}

/// The overrides of earlier commands that the plan does not have compiled in.
StandingOverrides standingOnPlan(const fb::PlanT &plan, const RunOptions &options) {
  // `dtc train` has compiled all of them in.
  if (options.keepsPlan)
    return {};
  const Overrides compiled = Provenance::fromJson(plan.provenance, options.plan).overrides;
  for (const std::string &key : options.unset)
    if (std::ranges::count(compiled, key, keyOf) > 0)
      throw InputError("--unset: {}: this override is compiled into the plan; compile it again, or "
                       "give another value with --set",
                       key);
  StandingOverrides standing =
      StandingOverrides::of(options, parseToml(plan.recipe, options.plan), /*isOfPlan=*/true);
  std::erase_if(standing.overrides,
                [&](const auto &each) { return std::ranges::count(compiled, each) > 0; });
  return standing;
}

} // namespace

bool satisfiesGuards(const fb::HyperparameterT &hyperparameter, double value) {
  return std::ranges::all_of(hyperparameter.guards,
                             [&](const auto &guard) { return holds(*guard, value); });
}

StandingOverrides StandingOverrides::of(const RunOptions &options, const Setting &now,
                                        bool isOfPlan) {
  const std::optional<RunRecord> record =
      options.resume ? RunRecord::read(options.out) : std::nullopt;
  if (!record)
    return {};
  Overrides earlier = record->provenance.overrides;
  std::vector<std::string> warnings;
  // This is no error, since a scheduler repeats the same command for each allocation.
  for (const std::string &key : options.unset)
    if (std::erase_if(earlier, [&](const auto &each) { return keyOf(each) == key; }) == 0)
      warnings.push_back(fmt::format("--unset: {}: the run has no override of this key", key));
  const Setting before = parseToml(isOfPlan ? record->compiled : record->provenance.written,
                                   std::filesystem::path(options.out) / RunRecord::kFile);
  return {standingOverrides(std::move(earlier), before, now, options.overrides),
          std::move(warnings)};
}

Settings Settings::of(const fb::PlanT &plan, const RunOptions &options) {
  StandingOverrides standing = standingOnPlan(plan, options);
  Overrides all = standing.overrides;
  all.insert(all.end(), options.overrides.begin(), options.overrides.end());
  Settings settings;
  explainingOverrides(standing.overrides, [&] { settings = of(plan, options.plan, all); });
  settings.warnings = std::move(standing.warnings);
  return settings;
}

Settings Settings::of(const fb::PlanT &plan, const std::string &path, const Overrides &overrides) {
  Settings settings{Recipe::parse(plan.recipe, path, overrides), overrides};
  const Recipe &recipe = settings.recipe;
  std::vector<std::string> changed = recipe.keysDifferingFrom(Recipe::parse(plan.recipe, path));

  std::vector<std::string> known;
  for (const auto &hyperparameter : plan.hyperparameters) {
    const std::string &key = known.emplace_back(hyperparameter->key);
    if (std::erase(changed, key) > 0 || isCutFromList(recipe, key))
      settings.hyperparameters[key] = checkedValue(recipe, *hyperparameter);
  }
  for (const std::string &key : changed) {
    constexpr std::string_view kInputs = "data.inputs.";
    if (key.starts_with(kInputs) && !readsInput(plan, key.substr(kInputs.size())))
      throw recipe.error(key, "the model reads no input of this name");
    if (recipe.useOf(key) != KeyUse::Compiled)
      continue;
    // The recipe's reader cannot know the keys of an optimizer or a schedule.
    const size_t nameStart = key.rfind('.') + 1;
    std::vector<std::string> siblings;
    for (const std::string &other : known)
      if (other.starts_with(key.substr(0, nameStart)))
        siblings.push_back(other.substr(nameStart));
    throw recompile(key, "a compiled plan cannot change this key",
                    didYouMean(key.substr(nameStart), siblings));
  }
  if (recipe.evaluates() && !evaluationProgram(plan))
    throw recompile(recipe.data.validates() ? "data.validation" : "data.test",
                    "the plan was compiled with nothing to evaluate");
  return settings;
}

Metrics Settings::allHyperparameters(const fb::PlanT &plan) const {
  Metrics all;
  for (const auto &compiled : plan.hyperparameters) {
    const auto found = hyperparameters.find(compiled->key);
    all.emplace_back(compiled->key,
                     found == hyperparameters.end() ? compiled->value : found->second);
  }
  return all;
}

} // namespace dtc
