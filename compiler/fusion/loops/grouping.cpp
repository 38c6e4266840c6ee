// Producer-consumer fusion. Ops are visited in their order. Views, constants and short cheap chains
// are inlined. Every other op starts a group, which then tries to merge with the groups that it
// reads. With the broadcasts left out:
//
//     %m = reduce max %x      starts group A
//     %d = sub %x, %m         is inlined, since it is cheap and %x is as large as its result
//     %e = exp %d             starts a group, and A moves down and merges with it
//     %s = reduce sum %e      the same: it reduces along the same rows as A
//     %p = div %e, %s         the same, so the softmax is one kernel, which stores only %p
//     %y = call @matmul(%p)   is not fusible, and pins A
//     %z = mul %p, %y         starts group B
//
// A group may move down to a new consumer only while nothing else reads it. Once something does, it
// is *pinned*, and takes in only ops whose operands are ready at its position. That is why %z stays
// out of A, and why groups never form a cycle.
#include "compiler/fusion/loops/grouping.h"

#include "compiler/fusion/loops/inline_groups.h"
#include "compiler/fusion/loops/merge_groups.h"
#include "compiler/fusion/phases.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/origin.h"

#include <deque>

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

/// The most ops that are computed again for each reader of a value.
constexpr int kMostInlinedOps = 16;
/// Moving a group down extends the live ranges of its inputs. A group with more large inputs than
/// this does not move past other kernels, so a long sum of gradients frees its terms as it goes.
constexpr size_t kMostDelayedInputs = 3;

int64_t elementsOf(Value value) { return typeOf(value).getNumElements(); }

/// The loads and the number of ops that it takes to compute a value inside another kernel.
struct Expression {
  void add(const Read &read) {
    if (!llvm::is_contained(reads, read))
      reads.push_back(read);
  }

  SmallVector<Read, 2> reads;
  int ops = 0;
};

/// Whether it is a constant that kernels load, such as a random key, so that they can be shared.
bool isLoadedConstant(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant && constant.getLoaded();
}

bool onlyFeedsReduction(Operation *op) {
  Operation *user = op;
  do {
    if (!user->hasOneUse())
      return false;
    user = *user->user_begin();
  } while (isa<ReshapeOp>(user));
  return isa<ReduceOp>(user) && fusionPhaseOf(user) == fusionPhaseOf(op);
}

/// Whether readers should compute the op themselves. A cheap function is worth it if keeping the
/// inputs alive takes hardly more memory than keeping the result would. Any function of a 16-bit
/// tensor is, so that the backward pass of a softmax or a GELU keeps nothing in f32.
bool savesMemory(MapOp op, const Expression &expression) {
  int64_t bytes = 0, own = bytesOf(op);
  bool readsHalves = false;
  for (const Read &read : expression.reads) {
    bytes += elementsOf(read.value) > 1 ? bytesOf(read.value) : 0;
    readsHalves |= isHalf(read.value) && elementsOf(read.value) >= elementsOf(op);
  }
  if (isCheap(op.getFunction()))
    return bytes <= own + own / 4;
  return readsHalves && bytes < own;
}

/// Whether the gather repeats whole rows so often that its readers had better look them up.
bool savesMemory(GatherOp op, const Expression &expression) {
  constexpr int64_t kShortestRow = 8;
  int64_t bytes = 0;
  for (const Read &read : expression.reads)
    bytes += bytesOf(read.value);
  return expression.ops <= kMostInlinedOps && 2 * bytes <= bytesOf(op) &&
         elementsOf(op) >= kShortestRow * elementsOf(op.getIndices());
}

/// The scatter that shares a kernel with `op`, its sum with an addend; or null.
ScatterOp scatterAddedBy(Operation *op) {
  for (Value operand : op->getOperands())
    if (auto scatter = operand.getDefiningOp<ScatterOp>(); scatter && addendOf(scatter))
      return scatter;
  return nullptr;
}

/// A group that is still growing.
struct Cluster : Group {
  bool isScalar() const { return elements == 1 && !standsAlone(); }

  Phase phase;
  int64_t position;
  bool isPinned = false;
  /// Some scalars get a kernel of their own: those computed from a random key, and in the update
  /// those computed from a norm or another reduction. Layers and parameters can then share kernels.
  bool keepsApart = false;
};

class Grouper {
public:
  explicit Grouper(Block &program) {
    findStoredValues(program);
    for (Operation &op : program) {
      ++now;
      if (isFusible(&op))
        visitFusible(&op);
      else if (!isHandOver(&op) && !isPreset(&op))
        visitBoundary(&op);
    }
  }

  Grouping finish(Block &program, const Target &target) && {
    llvm::stable_sort(clusters, [](auto &a, auto &b) { return a.position < b.position; });
    Grouping result;
    for (Cluster &cluster : clusters)
      result.groups.push_back(std::move(cluster));
    findOutputs(result.groups);
    result.inlined.insert_range(llvm::make_first_range(expressions));
    if (target.loops.mergesNeighbours) {
      inlineMembers(result, cheapMembers);
      findOutputs(result.groups);
      inlineGroups(result, stored);
      findOutputs(result.groups);
      mergeGroups(program, result.groups, target.launchBytes);
      findOutputs(result.groups);
    }
    return result;
  }

private:
  /// Finds which results of each group must be stored, and drops the groups that store nothing.
  void findOutputs(std::vector<Group> &groups) const {
    DenseSet<Value> needed = stored;
    for (const Group &group : groups)
      for (const Group::Edge &edge : group.edges)
        needed.insert(edge.value);
    for (Group &group : groups) {
      group.outputs.clear();
      for (Operation *member : group.members)
        if (needed.contains(member->getResult(0)))
          group.outputs.push_back(member->getResult(0));
    }
    std::erase_if(groups, [](const Group &group) { return group.outputs.empty(); });
  }

  void findStoredValues(Block &program) {
    for (Operation &op : llvm::reverse(program))
      if (!isFusible(&op) || (isa<ReshapeOp>(op) && stored.contains(op.getResult(0))))
        stored.insert_range(op.getOperands());
      else if (ScatterOp scatter = scatterAddedBy(&op))
        stored.insert(addendOf(scatter));
  }

  Expression expressionOf(Value value) const {
    auto found = expressions.find(value);
    return found == expressions.end() ? Expression{{{value, Pattern()}}} : found->second;
  }

  /// What the op reads, in terms of its result's elements; for a reduction, of its operand's.
  Expression gatherReads(Operation *op) const {
    Expression expression{.ops = isa<MapOp>(op)};
    for (Value operand : op->getOperands()) {
      Expression part = expressionOf(operand);
      expression.ops += part.ops;
      for (Read &read : part.reads) {
        auto broadcast = dyn_cast<BroadcastOp>(op);
        if (broadcast && read.pattern == Pattern()) {
          DimsRef shape = shapeOf(broadcast);
          read.pattern = Pattern(shape, otherDims(std::ssize(shape), broadcast.getDims()));
        } else if (!isa<MapOp, ReshapeOp, ReduceOp>(op)) {
          read.pattern.reset();
        }
        expression.add(read);
      }
    }
    return expression;
  }

  void visitBoundary(Operation *op) {
    for (Value operand : op->getOperands())
      if (Cluster *producer = owners.lookup(unshaped(operand)))
        producer->isPinned = true;
    for (Value result : op->getResults())
      positions[result] = now;
    lastBoundary = now;
  }

  void visitFusible(Operation *op) {
    if (auto scatter = dyn_cast<ScatterOp>(op); scatter && addendOf(scatter))
      return;
    if (ScatterOp scatter = scatterAddedBy(op))
      return visitSum(scatter, op);
    Value result = op->getResult(0);
    Expression expression = gatherReads(op);
    bool isAlias = isa<ReshapeOp, ConstantOp>(op), isStored = stored.contains(result) && !isAlias;
    bool isInlined = isAlias || isa<IotaOp, BroadcastOp>(op);
    if (isa<View, PadOp>(op))
      isInlined |= !isStored;
    if (auto map = dyn_cast<MapOp>(op); map && !isStored && elementsOf(result) > 1) {
      const bool isShort = expression.ops <= kMostInlinedOps;
      isInlined = onlyFeedsReduction(op) || (isShort && savesMemory(map, expression));
      if (!isInlined && isShort && isCheap(map.getFunction()))
        cheapMembers[result] = expression.reads;
    }
    if (auto gather = dyn_cast<GatherOp>(op); gather && !isStored)
      isInlined = savesMemory(gather, expression);
    if (isStored || !isInlined)
      addMember(op, expression);
    if (isInlined)
      expressions[result] = std::move(expression);
  }

  void visitSum(ScatterOp scatter, Operation *sum) {
    Expression expression = gatherReads(scatter);
    expression.add({unshaped(addendOf(scatter)), std::nullopt});
    addMember(sum, expression, scatter);
  }

  void addMember(Operation *op, const Expression &expression, ScatterOp added = nullptr) {
    Cluster *cluster = &clusters.emplace_back();
    cluster->members = {op};
    if (added)
      cluster->members = {added, op};
    cluster->place = op;
    cluster->position = now;
    cluster->phase = fusionPhaseOf(op);
    cluster->elements = elementsOf(op->getResult(0));
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      cluster->elements = elementsOf(reduce.getInput());
      cluster->pattern = Pattern(reduce);
    }
    for (const Read &read : expression.reads)
      cluster->edges.push_back({read, cluster->elements});
    owners[op->getResult(0)] = cluster;

    cluster->keepsApart =
        cluster->isScalar() && llvm::any_of(expression.reads, [&](const Read &read) {
          return setsApart(read.value, cluster->phase);
        });
    if (cluster->isScalar() && !cluster->keepsApart)
      joinScalars(*cluster);
    else if (!cluster->standsAlone())
      joinNeighbours(*cluster, expression);
    // A scalar that tensors depend on, such as the predicate of a guarded write, must not move down
    // to later scalars. The kernels of those tensors could then no longer merge with earlier ones.
    if (cluster->keepsApart && cluster->phase == Phase::Update &&
        llvm::any_of(op->getUsers(), llvm::IsaPred<BroadcastOp>))
      owners[op->getResult(0)]->isPinned = true;
    for (const Read &read : expression.reads) {
      Cluster *producer = owners.lookup(read.value);
      if (producer && producer != owners[op->getResult(0)])
        producer->isPinned = true;
    }
  }

  bool setsApart(Value operand, Phase phase) const {
    Cluster *producer = owners.lookup(operand);
    if (producer && producer->isScalar())
      return producer->keepsApart;
    bool isMeasure = positionOf(operand) > 0 && isa<FloatType>(typeOf(operand).getElementType());
    return isLoadedConstant(operand) || (phase == Phase::Update && isMeasure);
  }

  void joinNeighbours(Cluster &cluster, const Expression &expression) {
    Operation *op = cluster.place;
    llvm::SmallSetVector<Cluster *, 4> neighbours;
    for (const Read &read : expression.reads)
      if (Cluster *producer = owners.lookup(read.value))
        neighbours.insert(producer);
    // Reductions of one tensor share a pass over it.
    SmallVector<Value> reduced;
    for (const Read &read : expression.reads)
      if (isa<ReduceOp>(op) && read.pattern == Pattern())
        reduced.push_back(read.value);
    for (Value value : reduced) {
      for (Value sibling : llvm::reverse(reductionsOf[value]))
        if (owners[sibling]->pattern == cluster.pattern) {
          neighbours.insert(owners[sibling]);
          break;
        }
      reductionsOf[value].push_back(op->getResult(0));
    }

    for (Cluster *neighbour : neighbours)
      if (!neighbour->isPinned && mayMoveDown(*neighbour) && fit(*neighbour, cluster))
        merge(*neighbour, cluster, /*into=*/cluster);
    for (Cluster *neighbour : neighbours)
      if (!neighbour->members.empty() && couldRunAt(cluster, *neighbour) &&
          fit(*neighbour, cluster))
        return merge(*neighbour, cluster, /*into=*/*neighbour);
  }

  /// Merges a scalar into the earliest kernel of scalars that could compute it.
  void joinScalars(Cluster &cluster) {
    int64_t ready = 0;
    for (const Cluster::Edge &edge : cluster.edges)
      ready = std::max(ready, positionOf(edge.value));
    auto first = llvm::partition_point(scalars, [&](Cluster *c) { return c->position < ready; });
    for (Cluster *earlier : llvm::make_range(first, scalars.end()))
      if (fit(*earlier, cluster))
        return merge(*earlier, cluster, /*into=*/*earlier);
    if (!scalars.empty() && !scalars.back()->isPinned && fit(*scalars.back(), cluster))
      merge(*scalars.pop_back_val(), cluster, /*into=*/cluster);
    scalars.push_back(&cluster);
  }

  int64_t positionOf(Value value) const {
    Cluster *owner = owners.lookup(value);
    return owner ? owner->position : positions.lookup(value);
  }

  bool mayMoveDown(const Cluster &cluster) const {
    llvm::SmallDenseSet<Value> large;
    for (const Cluster::Edge &edge : cluster.edges)
      if (elementsOf(edge.value) >= cluster.elements && positionOf(edge.value) > 0)
        large.insert(edge.value);
    return cluster.position > lastBoundary || large.size() <= kMostDelayedInputs;
  }

  bool couldRunAt(const Cluster &cluster, const Cluster &host) const {
    return llvm::all_of(cluster.edges, [&](const Cluster::Edge &edge) {
      return positionOf(edge.value) <= host.position;
    });
  }

  /// Whether one kernel can compute both; `later` may read `earlier`.
  static bool fit(const Cluster &earlier, const Cluster &later) {
    return earlier.phase == later.phase && earlier.isScalar() == later.isScalar() &&
           earlier.keepsApart == later.keepsApart && earlier.sharesLoopsWith(later);
  }

  void merge(Cluster &earlier, Cluster &later, Cluster &into) {
    Cluster &emptied = &into == &later ? earlier : later;
    for (Operation *member : emptied.members)
      owners[member->getResult(0)] = &into;
    into.absorb(emptied, /*isEarlier=*/&emptied == &earlier);
  }

  /// Values that must be in memory.
  DenseSet<Value> stored;
  DenseMap<Value, Expression> expressions;
  MemberReads cheapMembers;
  std::deque<Cluster> clusters;
  DenseMap<Value, Cluster *> owners;
  /// Clusters of scalars, by position.
  SmallVector<Cluster *> scalars;
  DenseMap<Value, SmallVector<Value, 2>> reductionsOf;
  /// The positions of the results of ops that are not fusible. Ops count from 1, and what is in
  /// memory from the start is at 0.
  DenseMap<Value, int64_t> positions;
  int64_t now = 0, lastBoundary = 0;
};

} // namespace

Grouping findGroups(Block &program, const Target &target) {
  return Grouper(program).finish(program, target);
}

} // namespace dtc::fusion
