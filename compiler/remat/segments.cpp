#include "compiler/remat/segments.h"

#include "compiler/analysis/blocks.h"
#include "compiler/analysis/op_cost.h"
#include "compiler/structure/specialize.h"
#include "support/glob.h"

#include <set>

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

/// The forward ops that compute anything. A call stands for its block, after the ops of its
/// function if it is the first.
SmallVector<Operation *> forwardOps(ProgramOp program) {
  SmallVector<Operation *> ops;
  auto add = [&](Operation *op) {
    if (isa<Interpretable, graph::CallOp>(op) && phaseOf(op) == Phase::Forward)
      ops.push_back(op);
  };
  DenseSet<Operation *> seen;
  for (Operation &op : *program.getBody()) {
    if (auto call = dyn_cast<graph::CallOp>(op); call && seen.insert(functionOf(call)).second)
      llvm::for_each(opsOf({entryOf(call), exitOf(call), {}}), add);
    add(&op);
  }
  return ops;
}

/// Every module call that holds one of `ops`.
llvm::SetVector<ScopeAttr> scopesOf(ArrayRef<Operation *> ops) {
  llvm::SetVector<ScopeAttr> scopes;
  for (Operation *op : ops)
    for (ScopeAttr scope = scopeOf(op); scope && scopes.insert(scope);)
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
    for (ScopeAttr scope = scopeOf(op); scope; scope = scope.getParent())
      if (int64_t number = numbers.lookup(scope))
        segments[op] = number;
  return segments;
}

/// Makes each function suit all its calls, where a segment is an outermost chosen module: calls
/// with other modules chosen get another function, and those inside one larger segment are inlined.
void specializeCalls(ProgramOp program, function_ref<bool(ScopeAttr)> isChosen) {
  for (FuncOp function : llvm::to_vector(program.getOps<FuncOp>())) {
    const Stage forward = stagesOf(function).front();
    auto liesInSegment = [&](graph::CallOp call) {
      ScopeAttr scope = scopeOf(call);
      while (scope && (scope = scope.getParent()))
        if (isChosen(scope))
          return true;
      return false;
    };
    if (llvm::any_of(forward.calls, liesInSegment)) {
      inlineCalls(function);
      continue;
    }
    const llvm::SetVector<ScopeAttr> scopes = scopesOf(opsOf(forward));
    const auto groups = groupCalls(function, [&](graph::CallOp call) {
      if (scopeOf(call) && isChosen(scopeOf(call)))
        return SmallVector<bool>();
      Binding binding(call);
      return llvm::map_to_vector(
          scopes, [&](ScopeAttr scope) { return isChosen(binding.scopeFor(scope)); });
    });
    for (ArrayRef<graph::CallOp> calls : llvm::drop_begin(groups)) {
      IRMapping unused;
      specialize(calls, unused);
    }
  }
}

int64_t lastNumberOf(const Segments &segments) {
  int64_t number = 0;
  for (auto [op, segment] : segments)
    number = std::max(number, segment);
  return number;
}

/// The scope's path, and those of the containers between it and its parent.
SmallVector<StringRef> pathsOf(ScopeAttr scope) {
  size_t known = scope.getParent() ? scope.getParent().getPath().size() : 0;
  SmallVector<StringRef> paths;
  for (StringRef path = scope.getPath(); !path.empty() && (paths.empty() || path.size() > known);
       path = path.contains('.') ? path.rsplit('.').first : "")
    paths.push_back(path);
  return paths;
}

bool matches(const std::string &glob, ScopeAttr scope) {
  return matchesGlob(glob, scope.getClassName().str()) ||
         llvm::any_of(pathsOf(scope),
                      [&](StringRef path) { return matchesGlob(glob, path.str()); });
}

/// The positions [first, end) among some ops.
struct Stretch {
  size_t first, end;
};

/// What each outermost chosen call spans, in order.
llvm::MapVector<ScopeAttr, Stretch> callsIn(ArrayRef<Operation *> ops,
                                            function_ref<bool(ScopeAttr)> isChosen) {
  DenseSet<ScopeAttr> chosen;
  for (ScopeAttr scope : scopesOf(ops))
    if (isChosen(scope))
      chosen.insert(scope);
  llvm::MapVector<ScopeAttr, Stretch> calls;
  for (auto [position, op] : llvm::enumerate(ops)) {
    ScopeAttr outermost;
    for (ScopeAttr scope = scopeOf(op); scope; scope = scope.getParent())
      outermost = chosen.contains(scope) ? scope : outermost;
    if (outermost)
      calls.try_emplace(outermost, Stretch{position, position}).first->second.end = position + 1;
  }
  return calls;
}

/// Cuts `ops` before some of the `starts`, so that each of at most `chunks` segments has as many.
void cutEvenly(ArrayRef<Operation *> ops, ArrayRef<size_t> starts, size_t chunks, int64_t &number,
               Segments &segments) {
  chunks = std::clamp<size_t>(starts.size(), 1, chunks);
  size_t chunk = 1;
  ++number;
  for (auto [position, op] : llvm::enumerate(ops)) {
    if (chunk < chunks && position == starts[chunk * starts.size() / chunks]) {
      ++chunk;
      ++number;
    }
    segments[op] = number;
  }
}

SmallVector<size_t> blockStarts(ArrayRef<Operation *> ops, ScopeAttr call, const Blocks &blocks) {
  auto isInside = [&](ScopeAttr scope) {
    return blocks.contains(scope) && scope.getPath().size() > call.getPath().size();
  };
  SmallVector<size_t> starts;
  for (auto [block, stretch] : callsIn(ops, isInside))
    starts.push_back(stretch.first);
  return starts;
}

SmallVector<size_t> productStarts(ArrayRef<Operation *> ops) {
  SmallVector<size_t> starts;
  for (auto [position, op] : llvm::enumerate(ops))
    if (isCostly(op))
      starts.push_back(position);
  return starts;
}

void addChunks(ArrayRef<Operation *> ops, const std::string &glob, size_t chunks,
               const Blocks &blocks, int64_t &number, Segments &segments) {
  auto calls = callsIn(ops, [&](ScopeAttr scope) { return matches(glob, scope); }).takeVector();
  auto familyOf = [](ScopeAttr call) {
    StringRef path = call.getPath();
    return std::pair(call.getParent(), path.contains('.') ? path.rsplit('.').first : "");
  };
  for (ArrayRef rest = calls; !rest.empty();) {
    auto [call, stretch] = rest.front();
    SmallVector<size_t> starts =
        blockStarts(ops.take_front(stretch.end).drop_front(stretch.first), call, blocks);
    ArrayRef siblings = rest.take_front();
    if (starts.size() < std::max<size_t>(chunks, 2)) {
      siblings =
          rest.take_while([&](auto &other) { return familyOf(other.first) == familyOf(call); });
      starts = llvm::map_to_vector(siblings,
                                   [&](auto &other) { return other.second.first - stretch.first; });
    }
    ArrayRef<Operation *> run =
        ops.take_front(siblings.back().second.end).drop_front(stretch.first);
    cutEvenly(run, starts.size() > 1 ? starts : productStarts(run), chunks, number, segments);
    rest = rest.drop_front(siblings.size());
  }
}

} // namespace

Segments segmentsMatching(ProgramOp program, ArrayRef<std::string> globs,
                          ArrayRef<int64_t> chunks) {
  auto chunksOf = [&](size_t index) { return index < chunks.size() ? chunks[index] : 0; };
  auto isChosen = [&](ScopeAttr scope) {
    return llvm::any_of(llvm::seq(globs.size()), [&](size_t index) {
      return chunksOf(index) == 0 && matches(globs[index], scope);
    });
  };
  // A chunk may hold several blocks.
  if (llvm::any_of(chunks, [](int64_t count) { return count > 0; }))
    llvm::for_each(llvm::to_vector(program.getOps<FuncOp>()), inlineCalls);
  specializeCalls(program, isChosen);
  const SmallVector<Operation *> ops = forwardOps(program);
  Segments segments = segmentsWhere(ops, isChosen);
  int64_t number = lastNumberOf(segments);
  for (auto [index, glob] : llvm::enumerate(globs))
    if (chunksOf(index) > 0)
      addChunks(ops, glob, chunksOf(index), Blocks(program), number, segments);
  return segments;
}

Segments segmentsOfWholeModel(ProgramOp program) {
  const Blocks blocks(program);
  auto isBlock = [&](ScopeAttr scope) { return blocks.contains(scope); };
  specializeCalls(program, isBlock);
  const SmallVector<Operation *> ops = forwardOps(program);
  Segments segments = segmentsWhere(ops, isBlock);

  int64_t number = lastNumberOf(segments);
  for (ArrayRef<Operation *> rest = ops; !rest.empty();) {
    auto inBlock = [&](Operation *op) { return segments.contains(op); };
    ArrayRef<Operation *> run = rest.drop_while(inBlock).take_until(inBlock);
    rest = rest.drop_while(inBlock).drop_front(run.size());
    auto perSegment = static_cast<int64_t>(std::sqrt(llvm::count_if(run, isCostly)));
    int64_t products = 0;
    ++number;
    for (Operation *op : run) {
      if (isCostly(op) && products++ == perSegment) {
        ++number;
        products = 1;
      }
      segments[op] = number;
    }
  }
  return segments;
}

std::vector<std::string> moduleNames(ProgramOp program, bool lists) {
  std::set<std::string> names;
  for (ScopeAttr scope : scopesOf(forwardOps(program))) {
    names.insert({scope.getClassName().str(), scope.getPath().str()});
    if (lists)
      for (StringRef path : pathsOf(scope))
        names.insert(path.str());
  }
  names.erase("");
  return {names.begin(), names.end()};
}

} // namespace dtc
