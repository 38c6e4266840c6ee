#include "frontends/step/parameters.h"

#include "support/glob.h"
#include "support/nearest_name.h"

namespace dtc {
namespace {

std::vector<graph::StateOp> parametersOf(mlir::ModuleOp module) {
  std::vector<graph::StateOp> parameters;
  for (auto state : module.getOps<graph::StateOp>())
    if (state.getRole() == graph::Role::Parameter)
      parameters.push_back(state);
  return parameters;
}

} // namespace

std::vector<std::string> namesOf(graph::StateOp state) {
  std::vector<std::string> names = {state.getSymName().str()};
  if (mlir::ArrayAttr aliases = state.getAliasesAttr())
    for (llvm::StringRef alias : aliases.getAsValueRange<mlir::StringAttr>())
      names.push_back(alias.str());
  return names;
}

std::string suggestGlob(const std::string &glob, const std::vector<std::string> &names) {
  constexpr size_t kNamesShown = 4;
  for (const std::string &wider : {glob + ".*", "*" + glob, "*" + glob + "*"})
    if (llvm::any_of(names, [&](const std::string &name) { return matchesGlob(wider, name); }))
      return fmt::format("; a glob matches whole names, so did you mean '{}'?", wider);
  if (std::string hint = didYouMean(glob, names); !hint.empty() || names.empty())
    return hint;
  return fmt::format("; their names are {}{}",
                     fmt::join(llvm::ArrayRef(names).take_front(kNamesShown), ", "),
                     names.size() > kNamesShown ? " and so on" : "");
}

bool matchesAny(llvm::ArrayRef<std::string> globs, graph::StateOp state) {
  return llvm::any_of(namesOf(state), [&](const std::string &name) {
    return llvm::any_of(globs, [&](const std::string &glob) { return matchesGlob(glob, name); });
  });
}

void checkGlobs(const RecipeKeys &recipe, const std::string &key, llvm::ArrayRef<std::string> globs,
                mlir::ModuleOp module) {
  std::vector<std::string> names;
  for (graph::StateOp parameter : parametersOf(module))
    llvm::append_range(names, namesOf(parameter));
  for (const std::string &glob : globs)
    if (llvm::none_of(names, [&](const std::string &name) { return matchesGlob(glob, name); }))
      throw recipe.error(
          key, fmt::format("'{}' matches no parameter{}", glob, suggestGlob(glob, names)));
}

void freezeParameters(const Recipe::Model &model, mlir::ModuleOp module) {
  std::vector<graph::StateOp> parameters = parametersOf(module);
  checkGlobs(model, "model.frozen", model.frozen, module);
  for (const std::string &glob : model.trainable.value_or(std::vector<std::string>())) {
    checkGlobs(model, "model.trainable", glob, module);
    if (llvm::none_of(parameters, [&](graph::StateOp parameter) {
          return parameter.getTrainable() && matchesAny(glob, parameter);
        }))
      throw model.error("model.trainable",
                        fmt::format("'{}' matches only parameters that the model itself freezes "
                                    "with requires_grad = False",
                                    glob));
  }
  for (graph::StateOp parameter : parameters)
    if (model.trainable ? !matchesAny(*model.trainable, parameter)
                        : matchesAny(model.frozen, parameter))
      parameter.setTrainable(false);
}

} // namespace dtc
