#include "frontends/step/split_rules.h"

#include "dialects/dist/dist.h"
#include "support/glob.h"
#include "support/nearest_name.h"

namespace dtc {
namespace {

using graph::StateOp;

std::vector<std::string> namesOf(StateOp state) {
  std::vector<std::string> names = {state.getSymName().str()};
  if (mlir::ArrayAttr aliases = state.getAliasesAttr())
    for (llvm::StringRef alias : aliases.getAsValueRange<mlir::StringAttr>())
      names.push_back(alias.str());
  return names;
}

void pin(const Recipe::Parallel &parallel, const std::string &key, const SplitRule &rule,
         StateOp state) {
  if (dist::pinnedDim(state, rule.axis))
    return;
  TensorSpec spec = graph::specOf(state.getType());
  int64_t rank = std::ssize(spec.shape);
  if (rule.dim && (*rule.dim < -rank || *rule.dim >= rank))
    throw parallel.error(key + ".dim",
                         fmt::format("'{}' is {}, which has no dimension {}",
                                     state.getSymName().str(), spec.str(), *rule.dim));
  dist::pinDim(state, rule.axis, rule.dim ? (*rule.dim + rank) % rank : dist::kNoDim);
}

} // namespace

void applySplitRules(const Recipe::Parallel &parallel, mlir::ModuleOp module) {
  for (auto [number, rule] : llvm::enumerate(parallel.split)) {
    std::string key = fmt::format("parallel.split.{}", number);
    for (const std::string &glob : rule.match) {
      std::vector<std::string> known;
      bool matches = false;
      for (StateOp state : module.getOps<StateOp>()) {
        if (state.getRole() != graph::Role::Parameter)
          continue;
        std::vector<std::string> names = namesOf(state);
        llvm::append_range(known, names);
        if (llvm::none_of(names, [&](const std::string &name) { return matchesGlob(glob, name); }))
          continue;
        matches = true;
        pin(parallel, key, rule, state);
      }
      if (!matches)
        throw parallel.error(key + ".match", fmt::format("'{}' matches no parameter{}", glob,
                                                         didYouMean(glob, known)));
    }
  }
}

} // namespace dtc
