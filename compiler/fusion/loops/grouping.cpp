// Ops are visited in order. Each member starts a group, which then tries to merge with the groups
// that it reads. A group that nothing else reads yet may move down to its new reader. Once read it
// is *pinned*, and takes in only what could already run in its place. So groups never form a cycle.
#include "compiler/fusion/loops/grouping.h"

#include "compiler/fusion/loops/inline_groups.h"
#include "compiler/fusion/loops/merge_groups.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/origin.h"

#include <deque>

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

/// The most ops that are computed again for each reader of a value.
constexpr int kMostInlinedOps = 16;
constexpr size_t kMostMembers = 96;
/// A group keeps its inputs alive while it moves down. With more large ones than this, it stays on
/// its side of other kernels: a long sum of gradients must not wait for its last term.
constexpr size_t kMostDelayedInputs = 3;

int64_t elementsOf(Value value) { return typeOf(value).getNumElements(); }

/// What computing a value in place takes.
struct Recipe {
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
  return isa<ReduceOp>(user) && phaseOf(user) == phaseOf(op);
}

/// Whether readers should compute the op themselves. A cheap function is worth it if keeping the
/// inputs alive takes hardly more memory than keeping the result would. Any function of a 16-bit
/// tensor is, so that the backward pass of a softmax or a GELU keeps nothing in f32.
bool savesMemory(MapOp op, const Recipe &recipe) {
  int64_t bytes = 0, own = bytesOf(op);
  bool readsHalves = false;
  for (const Read &read : recipe.reads) {
    bytes += elementsOf(read.value) > 1 ? bytesOf(read.value) : 0;
    readsHalves |= isHalf(read.value) && elementsOf(read.value) >= elementsOf(op);
  }
  if (isCheap(op.getFunction()))
    return bytes <= own + own / 4;
  return readsHalves && bytes < own;
}

/// Whether the gather repeats whole rows so often that its readers had better look them up.
bool savesMemory(GatherOp op, const Recipe &recipe) {
  constexpr int64_t kShortestRow = 8;
  int64_t bytes = 0;
  for (const Read &read : recipe.reads)
    bytes += bytesOf(read.value);
  return recipe.ops <= kMostInlinedOps && 2 * bytes <= bytesOf(op) &&
         elementsOf(op) >= kShortestRow * elementsOf(op.getIndices());
}

/// The scatter that shares a kernel with `op`, its sum with an addend; or null.
ScatterOp scatterAddedBy(Operation *op) {
  for (Value operand : op->getOperands())
    if (auto scatter = operand.getDefiningOp<ScatterOp>(); scatter && addendOf(scatter))
      return scatter;
  return nullptr;
}

struct Cluster : Group {
  bool isScalar() const { return elements == 1 && !standsAlone(); }

  Phase phase;
  int64_t position;
  bool isPinned = false;
  /// Scalars that follow from a key, or in the update from a norm or another measure of a tensor,
  /// keep to themselves, or no two kernels would be alike.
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
      else if (!isSink(&op) && !isSource(&op))
        visitBoundary(&op);
    }
  }

  Grouping finish(Block &program, const Target &target) && {
    llvm::stable_sort(clusters, [](auto &a, auto &b) { return a.position < b.position; });
    Grouping result;
    for (Cluster &cluster : clusters)
      result.groups.push_back(std::move(cluster));
    findOutputs(result.groups);
    result.inlined.insert_range(llvm::make_first_range(recipes));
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
  /// Also drops the groups that have none.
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

  Recipe recipeOf(Value value) const {
    auto found = recipes.find(value);
    return found == recipes.end() ? Recipe{{{value, Pattern()}}} : found->second;
  }

  /// What the op reads, in terms of its result's elements; for a reduction, of its operand's.
  Recipe gatherReads(Operation *op) const {
    Recipe recipe{.ops = isa<MapOp>(op)};
    for (Value operand : op->getOperands()) {
      Recipe part = recipeOf(operand);
      recipe.ops += part.ops;
      for (Read &read : part.reads) {
        auto broadcast = dyn_cast<BroadcastOp>(op);
        if (broadcast && read.pattern == Pattern()) {
          DimsRef shape = shapeOf(broadcast);
          read.pattern = Pattern(shape, otherDims(std::ssize(shape), broadcast.getDims()));
        } else if (!isa<MapOp, ReshapeOp, ReduceOp>(op)) {
          read.pattern.reset();
        }
        recipe.add(read);
      }
    }
    return recipe;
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
    Recipe recipe = gatherReads(op);
    bool isAlias = isa<ReshapeOp, ConstantOp>(op), isStored = stored.contains(result) && !isAlias;
    bool isInlined = isAlias || isa<IotaOp, BroadcastOp>(op);
    if (isa<View, PadOp>(op))
      isInlined |= !isStored;
    if (auto map = dyn_cast<MapOp>(op); map && !isStored && elementsOf(result) > 1) {
      const bool isShort = recipe.ops <= kMostInlinedOps;
      isInlined = onlyFeedsReduction(op) || (isShort && savesMemory(map, recipe));
      if (!isInlined && isShort && isCheap(map.getFunction()))
        cheapMembers[result] = recipe.reads;
    }
    if (auto gather = dyn_cast<GatherOp>(op); gather && !isStored)
      isInlined = savesMemory(gather, recipe);
    if (isStored || !isInlined)
      addMember(op, recipe);
    if (isInlined)
      recipes[result] = std::move(recipe);
  }

  void visitSum(ScatterOp scatter, Operation *sum) {
    Recipe recipe = gatherReads(scatter);
    recipe.add({unshaped(addendOf(scatter)), std::nullopt});
    addMember(sum, recipe, scatter);
  }

  void addMember(Operation *op, const Recipe &recipe, ScatterOp added = nullptr) {
    Cluster *cluster = &clusters.emplace_back();
    cluster->members = {op};
    if (added)
      cluster->members = {added, op};
    cluster->place = op;
    cluster->position = now;
    cluster->phase = phaseOf(op);
    cluster->elements = elementsOf(op->getResult(0));
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      cluster->elements = elementsOf(reduce.getInput());
      cluster->pattern = Pattern(reduce);
    }
    for (const Read &read : recipe.reads)
      cluster->edges.push_back({read, cluster->elements});
    owners[op->getResult(0)] = cluster;

    cluster->keepsApart = cluster->isScalar() && llvm::any_of(recipe.reads, [&](const Read &read) {
                            return setsApart(read.value, cluster->phase);
                          });
    if (cluster->isScalar() && !cluster->keepsApart)
      joinScalars(*cluster);
    else if (!cluster->standsAlone())
      joinNeighbours(*cluster, recipe);
    // Were a verdict to move down to later scalars, the tensors that it guards could not take it
    // in.
    if (cluster->keepsApart && cluster->phase == Phase::Update &&
        llvm::any_of(op->getUsers(), llvm::IsaPred<BroadcastOp>))
      owners[op->getResult(0)]->isPinned = true;
    for (const Read &read : recipe.reads) {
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

  void joinNeighbours(Cluster &cluster, const Recipe &recipe) {
    Operation *op = cluster.place;
    llvm::SmallSetVector<Cluster *, 4> neighbours;
    for (const Read &read : recipe.reads)
      if (Cluster *producer = owners.lookup(read.value))
        neighbours.insert(producer);
    // Reductions of one tensor share a pass over it.
    SmallVector<Value> reduced;
    for (const Read &read : recipe.reads)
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

  /// Scalars gather in the earliest kernel that could compute them.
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
  DenseMap<Value, Recipe> recipes;
  MemberReads cheapMembers;
  std::deque<Cluster> clusters;
  DenseMap<Value, Cluster *> owners;
  /// Clusters of scalars, by position.
  SmallVector<Cluster *> scalars;
  DenseMap<Value, SmallVector<Value, 2>> reductionsOf;
  /// Of results of boundaries. Ops count from 1, and sources are at 0.
  DenseMap<Value, int64_t> positions;
  int64_t now = 0, lastBoundary = 0;
};

} // namespace

bool Group::standsAlone() const {
  return isa<ScatterOp>(members.front()) || pieceOf(members.front());
}

bool Group::computes(Value value) const {
  return llvm::is_contained(members, value.getDefiningOp());
}

bool Group::isColumnSum(Operation *member) const {
  auto reduce = dyn_cast<ReduceOp>(member);
  return reduce && !columns.isIdentity() && Pattern(reduce) == columns;
}

bool Group::sharesLoopsWith(const Group &later) const {
  if (standsAlone() || members.size() + later.members.size() > kMostMembers)
    return false;
  const Group &wide = elements > later.elements ? *this : later;
  const Group &narrow = &wide == &later ? *this : later;
  const Pattern &shared = wide.pattern.isIdentity() ? narrow.pattern : wide.pattern;
  if (wide.elements == narrow.elements) {
    if (!narrow.pattern.isIdentity() && narrow.pattern != shared)
      return false;
  } else if (!narrow.pattern.isIdentity() ||
             narrow.elements * shared.foldedSize() != wide.elements) {
    return false;
  }
  return llvm::all_of(later.edges, [&](const Edge &edge) {
    return !computes(edge.value) ||
           (!isColumnSum(edge.value.getDefiningOp()) &&
            edge.pattern == (elementsOf(edge.value) == edge.elements ? Pattern() : shared));
  });
}

void Group::absorb(Group &other, bool isEarlier) {
  elements = std::max(elements, other.elements);
  if (pattern.isIdentity())
    pattern = other.pattern;
  if (columns.isIdentity())
    columns = other.columns;
  members.insert(isEarlier ? members.begin() : members.end(), other.members.begin(),
                 other.members.end());
  edges.append(other.edges);
  llvm::erase_if(edges, [&](const Edge &edge) { return computes(edge.value); });
  outputs.append(other.outputs);
  other.members.clear();
  other.edges.clear();
}

bool isCheap(Function function) {
  using enum Function;
  return !llvm::is_contained({Quot, Rem, Pow, Atan2, Exp, Expm1, Log, Log1p, Sqrt, Rsqrt, Tanh,
                              Logistic, Erf, Sin, Cos, Philox},
                             function);
}

std::optional<Dims> pieceOf(Operation *op) {
  constexpr int64_t kMostChoices = 4;
  auto concat = dyn_cast<ConcatOp>(op);
  if (!concat || concat.getNumOperands() <= kMostChoices)
    return std::nullopt;
  Dims piece(shapeOf(concat));
  int64_t &length = piece[concat.getDim()], whole = length;
  for (Value part : concat.getInputs())
    length = std::gcd(length, shapeOf(part)[concat.getDim()]);
  if (whole / length > kMostChoices * concat.getNumOperands())
    return std::nullopt;
  return piece;
}

Value addendOf(ScatterOp scatter) {
  auto sum = scatter->hasOneUse() ? dyn_cast<MapOp>(*scatter->user_begin()) : MapOp();
  // A sum in the update, such as weight decay, is free in the update's own kernel.
  if (!sum || sum.getFunction() != Function::Add || phaseOf(sum) != phaseOf(scatter))
    return nullptr;
  Value addend = sum.getOperand(sum.getOperand(0) == scatter), source = unshaped(addend);
  // Of two scatters, the second operand is added to the first.
  if (isa<View, PadOp, IotaOp, ConstantOp>(source.getDefiningOp()) ||
      (addend == sum.getOperand(1) && addend.getDefiningOp<ScatterOp>()))
    return nullptr;
  return addend;
}

bool isFusible(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op))
    return constant.getValue().isSplat() && !constant.getLoaded();
  return isa<View, IotaOp, MapOp, PadOp, ConcatOp, ReduceOp, GatherOp, ScatterOp>(op);
}

Value unshaped(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

bool isSource(Operation *op) {
  return isa<ReadOp, InputOp, ScalarOp, ConstantOp, ArgumentOp, IterationOp>(op);
}

bool isSink(Operation *op) { return isa<WriteOp, OutputOp, StatusOp, YieldOp>(op); }

Grouping findGroups(Block &program, const Target &target) {
  return Grouper(program).finish(program, target);
}

} // namespace dtc::fusion
