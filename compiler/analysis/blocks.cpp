#include "compiler/analysis/blocks.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace dtc {

using namespace graph;

namespace {

/// Both front ends name an element of a list by its index.
bool isListElement(ScopeAttr scope) {
  StringRef path = scope.getPath();
  StringRef last = path.substr(path.rfind('.') + 1);
  return !last.empty() && llvm::all_of(last, llvm::isDigit);
}

struct Contents {
  bool hasModules = false, hasNamedModules = false;
  /// At any depth.
  int64_t listedBlocks = 0;
};

} // namespace

Blocks::Blocks(Operation *root) {
  llvm::MapVector<ScopeAttr, Contents> scopes;
  root->walk([&](Operation *op) {
    for (ScopeAttr scope = scopeOf(op); scope && scopes.try_emplace(scope).second;)
      scope = scope.getParent();
    // The modules inside it are in the function, under the names of another block.
    if (isa<graph::CallOp>(op) && scopeOf(op))
      blocks.insert(scopeOf(op));
  });

  std::map<std::pair<const void *, StringRef>, DenseSet<StringRef>> siblings;
  auto siblingsOf = [&](ScopeAttr scope) -> DenseSet<StringRef> & {
    return siblings[{scope.getParent().getAsOpaquePointer(), scope.getClassName()}];
  };
  for (ScopeAttr scope : llvm::make_first_range(scopes)) {
    siblingsOf(scope).insert(scope.getPath());
    if (ScopeAttr parent = scope.getParent()) {
      scopes[parent].hasModules = true;
      scopes[parent].hasNamedModules |= !isListElement(scope);
    }
  }
  for (auto &[scope, contents] : scopes) {
    if (!isListElement(scope) || !(contents.hasModules || contains(scope)))
      continue;
    blocks.insert(scope);
    for (ScopeAttr outer = scope.getParent(); outer; outer = outer.getParent())
      ++scopes[outer].listedBlocks;
  }
  for (auto &[scope, contents] : scopes) {
    const auto family = static_cast<int64_t>(siblingsOf(scope).size());
    const bool groupsBlocks =
        contents.listedBlocks > 0 && (!contents.hasNamedModules || contents.listedBlocks > family);
    if (contents.hasModules && family > 1 && !groupsBlocks)
      blocks.insert(scope);
  }
  for (ScopeAttr block : blocks)
    ++countsOfClasses[block.getClassName()];
}

ScopeAttr Blocks::outermostAround(ScopeAttr scope) const { return outermostAround(scope, 1); }

ScopeAttr Blocks::outermostAround(ScopeAttr scope, int64_t count) const {
  ScopeAttr outermost;
  for (; scope; scope = scope.getParent())
    if (contains(scope) && countsOfClasses.lookup(scope.getClassName()) >= count)
      outermost = scope;
  return outermost;
}

} // namespace dtc
