#include "compiler/memory/segments.h"

#include "dialects/graph/origin.h"
#include "support/glob.h"

#include <set>

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

SmallVector<Operation *> forwardOps(ProgramOp program) {
  SmallVector<Operation *> ops;
  for (Operation &op : *program.getBody())
    if (isa<Interpretable>(op) && phaseOf(op.getLoc()) == Phase::Forward)
      ops.push_back(&op);
  return ops;
}

/// Every module call that holds one of `ops`.
llvm::SetVector<ScopeAttr> scopesOf(ArrayRef<Operation *> ops) {
  llvm::SetVector<ScopeAttr> scopes;
  for (Operation *op : ops)
    for (ScopeAttr scope = scopeOf(op->getLoc()); scope && scopes.insert(scope);)
      scope = scope.getParent();
  return scopes;
}

Segments segmentsWhere(ArrayRef<Operation *> ops, function_ref<bool(ScopeAttr)> isChosen) {
  DenseMap<ScopeAttr, int64_t> numbers;
  for (ScopeAttr scope : scopesOf(ops))
    if (isChosen(scope))
      numbers.try_emplace(scope, numbers.size() + 1);
  Segments segments;
  for (Operation *op : ops)
    for (ScopeAttr scope = scopeOf(op->getLoc()); scope; scope = scope.getParent())
      if (int64_t number = numbers.lookup(scope))
        segments[op] = number;
  return segments;
}

/// As `blocks.3` and `encoder_layer_3` are, but not `norm1`.
bool isNumbered(StringRef path) {
  StringRef stem = path.rtrim("0123456789");
  return stem.size() < path.size() && (stem.empty() || stem.back() == '.' || stem.back() == '_');
}

/// Whether the op does more than touch each of its elements, as products and convolutions do.
bool isProduct(Operation *op) {
  auto costed = dyn_cast<Costed>(op);
  return costed && op->getNumOperands() > 1 &&
         costed.getFlops() > std::max(typeOf(op->getResult(0)).getNumElements(),
                                      typeOf(op->getOperand(0)).getNumElements());
}

} // namespace

Segments segmentsMatching(ProgramOp program, ArrayRef<std::string> globs) {
  return segmentsWhere(forwardOps(program), [&](ScopeAttr scope) {
    return llvm::any_of(globs, [&](const std::string &glob) {
      return matchesGlob(glob, scope.getClassName().str()) ||
             (!scope.getPath().empty() && matchesGlob(glob, scope.getPath().str()));
    });
  });
}

Segments segmentsOfWholeModel(ProgramOp program) {
  SmallVector<Operation *> ops = forwardOps(program);
  DenseSet<ScopeAttr> parents;
  for (ScopeAttr scope : scopesOf(ops))
    parents.insert(scope.getParent());
  Segments segments = segmentsWhere(
      ops, [&](ScopeAttr scope) { return parents.contains(scope) && isNumbered(scope.getPath()); });

  int64_t number = 0;
  for (auto [op, segment] : segments)
    number = std::max(number, segment);
  for (ArrayRef<Operation *> rest = ops; !rest.empty();) {
    auto inBlock = [&](Operation *op) { return segments.contains(op); };
    ArrayRef<Operation *> run = rest.drop_while(inBlock).take_until(inBlock);
    rest = rest.drop_while(inBlock).drop_front(run.size());
    auto perSegment = static_cast<int64_t>(std::sqrt(llvm::count_if(run, isProduct)));
    int64_t products = 0;
    ++number;
    for (Operation *op : run) {
      if (isProduct(op) && products++ == perSegment) {
        ++number;
        products = 1;
      }
      segments[op] = number;
    }
  }
  return segments;
}

std::vector<std::string> moduleNames(ProgramOp program) {
  std::set<std::string> names;
  for (ScopeAttr scope : scopesOf(forwardOps(program)))
    names.insert({scope.getClassName().str(), scope.getPath().str()});
  names.erase("");
  return {names.begin(), names.end()};
}

} // namespace dtc
