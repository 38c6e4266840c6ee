// Turns each graph.when into a branch around the work that only its first value needs.
//
//   %root = sqrt(%a)                          %x, %y = if %due (%oldX, %oldY, %a) {
//   %x    = when %due, %root, %oldX     =>      %root = sqrt(%a)
//   %y    = when %due, 1 / %root, %oldY         yield %root, 1 / %root
//                                             }
//
// The members of a predicate are the ops that are needed only if it holds, and its outermost whens.
// A graph.if takes one run of consecutive members, and each costs the host a wait on a GPU. So the
// pass first puts the ops in an order that has few runs, and then makes a branch of each run.
#include "compiler/analysis/op_cost.h"
#include "compiler/structure/conditions.h"
#include "compiler/structure/passes.h"
#include "compiler/structure/region_body.h"
#include "dialects/graph/origin.h"
#include "dialects/graph/tidy.h"

#include <set>

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FORMBRANCHES
#include "compiler/structure/passes.h.inc"

namespace {

using namespace graph;

/// A branch makes the host wait, so a when that skips next to nothing becomes a select. Returns
/// whether any did.
bool selectWhereCheaper(Block &code, const Conditions &conditions, RankAgreement &agreement) {
  DenseSet<Value> worthwhile;
  for (auto [op, predicate] : conditions)
    if (!isSlight(op))
      worthwhile.insert(predicate);
  bool changed = false;
  for (WhenOp when : llvm::to_vector(code.getOps<WhenOp>())) {
    if (conditions.contains(when) || worthwhile.contains(when.getPredicate()))
      continue;
    Builder b(originOf(when), when);
    Value choice = select({b, when.getPredicate()}, {b, when.getValue()}, {b, when.getOtherwise()});
    agreement.add(choice.getDefiningOp()->getOperand(0).getDefiningOp());
    agreement.add(choice.getDefiningOp());
    when.replaceAllUsesWith(choice);
    when.erase();
    changed = true;
  }
  return changed;
}

/// Cheap ops on unconditional operands lose their predicate, so that they do not decide where a run
/// begins or ends.
void releaseSlightOps(Block &code, Conditions &conditions) {
  auto isConditional = [&](Value value) { return conditions.contains(value.getDefiningOp()); };
  for (Operation &op : code)
    if (isSlight(&op) && !isa<WhenOp>(op) && llvm::none_of(op.getOperands(), isConditional))
      conditions.erase(&op);
}

struct Run {
  Value predicate;
  llvm::SetVector<Operation *> members;
};

/// A topological sort that keeps the order of the ops, with one exception: conditional ops of the
/// update wait until nothing else can run, and then go together. Conditional ops of the other
/// phases do not wait, because they would keep activations alive meanwhile.
class RunFinder {
public:
  RunFinder(Block &code, const Conditions &conditions)
      : code(code), conditions(conditions), ops(llvm::make_pointer_range(code)) {
    for (auto [position, op] : llvm::enumerate(ops)) {
      positions[op] = position;
      missing[op] = op->getNumOperands();
      if (Value predicate = conditions.lookup(op)) {
        awaitingPredicate[predicate.getDefiningOp()].push_back(op);
        ++missing[op];
      }
      if (missing[op] == 0)
        enqueue(op);
    }
  }

  /// Reorders the block, so that each run's members are consecutive.
  std::vector<Run> find() && {
    while (!ready.empty() || !waiting.empty()) {
      if (ready.empty()) {
        Value predicate = predicateOf(ops[*waiting.begin()]);
        while (takeWaiting(predicate)) {
        }
        continue;
      }
      Operation *op = ops[ready.extract(ready.begin()).value()];
      predicateOf(op) ? placeMember(op) : placeOther(op);
    }
    return std::move(runs);
  }

private:
  Value predicateOf(Operation *op) const {
    if (Value predicate = conditions.lookup(op))
      return predicate;
    auto when = dyn_cast<WhenOp>(op);
    return when ? when.getPredicate() : Value();
  }

  void enqueue(Operation *op) {
    bool waits = predicateOf(op) && phaseOf(op) == Phase::Update;
    (waits ? waiting : ready).insert(positions.at(op));
  }

  /// Places the predicate's waiting members and those that they make ready.
  bool takeWaiting(Value predicate) {
    bool tookAny = false;
    for (std::set<size_t> *queue : {&waiting, &ready}) {
      for (auto it = queue->begin(); it != queue->end();) {
        if (predicateOf(ops[*it]) != predicate) {
          ++it;
          continue;
        }
        placeMember(ops[*it]);
        it = queue->erase(it);
        tookAny = true;
      }
    }
    return tookAny;
  }

  bool readsRun(Operation *op) const {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      return runs.back().members.contains(operand.getDefiningOp());
    });
  }

  void placeMember(Operation *op) {
    if (!isOpen || runs.back().predicate != predicateOf(op))
      runs.push_back({predicateOf(op)});
    isOpen = true;
    runs.back().members.insert(op);
    op->moveBefore(&code, code.end());
    release(op);
  }

  void placeOther(Operation *op) {
    isOpen = isOpen && isSlight(op) && !readsRun(op);
    op->moveBefore(&code, isOpen ? runs.back().members.front()->getIterator() : code.end());
    release(op);
  }

  void release(Operation *op) {
    SmallVector<Operation *> users = awaitingPredicate.lookup(op);
    llvm::append_range(users, op->getUsers());
    for (Operation *user : users)
      if (--missing[user] == 0)
        enqueue(user);
  }

  Block &code;
  const Conditions &conditions;
  SmallVector<Operation *> ops;
  DenseMap<Operation *, size_t> positions, missing;
  DenseMap<Operation *, SmallVector<Operation *>> awaitingPredicate;
  /// Of the ops whose operands are placed.
  std::set<size_t> ready, waiting;
  std::vector<Run> runs;
  /// Whether the last run can take more members.
  bool isOpen = false;
};

/// The memory that a when keeps: that of its `otherwise`, under its first name. A fill is made
/// anew, so that no two whens share it.
Value keptBy(WhenOp when, Builder &b) {
  Value kept = when.getOtherwise();
  while (auto reshape = kept.getDefiningOp<ReshapeOp>())
    kept = reshape.getInput();
  return kept.getDefiningOp<BroadcastOp>() ? b.clone(*kept.getDefiningOp())->getResult(0) : kept;
}

/// Members that cost nothing, such as views, also stay outside, so that later runs can copy them.
void formBranch(Run &run, const Conditions &conditions) {
  Operation *first = nullptr;
  SmallVector<WhenOp> whens;
  for (Operation *op : run.members) {
    if (!first && !isFree(op))
      first = op;
    if (isa<WhenOp>(op) && !conditions.contains(op))
      whens.push_back(cast<WhenOp>(op));
  }
  if (!first)
    return;

  Builder b(originOf(first), run.members.front());
  RegionBody body(originOf(first));
  for (WhenOp when : whens) {
    Value kept = keptBy(when, b), current = body.carry(kept);
    if (!isFree(kept.getDefiningOp()))
      body.map(kept, current);
  }
  for (Operation *op : run.members)
    if (conditions.contains(op) && !isFree(op))
      body.copy(op);

  SmallVector<Value> yielded, fresh;
  for (auto [index, when] : llvm::enumerate(whens)) {
    Value value = body.lookup(when.getValue());
    body.builder().setOrigin(originOf(when));
    yielded.push_back(reshape({body.builder(), value}, shapeOf(body.inputs()[index])));
  }
  DenseSet<Operation *> inside;
  for (Operation *op : llvm::reverse(run.members)) {
    auto isInside = [&](Operation *user) { return inside.contains(user); };
    if (!isFree(op) || llvm::all_of(op->getUsers(), isInside))
      inside.insert(op);
    if (conditions.contains(op) && !isFree(op))
      for (Value result : op->getResults())
        if (!llvm::all_of(result.getUsers(), isInside))
          fresh.push_back(result);
  }
  for (Value value : fresh)
    yielded.push_back(body.lookup(value));

  auto branch = IfOp::create(b, ValueRange(yielded).getTypes(), body.inputs(), run.predicate,
                             std::ssize(whens));
  body.finish(branch, yielded);
  for (auto [when, result] : llvm::zip(whens, branch.getResults()))
    when.replaceAllUsesWith(reshape({b, result}, shapeOf(when)).value());
  for (auto [value, result] : llvm::zip(fresh, branch.getResults().drop_front(whens.size())))
    value.replaceAllUsesWith(result);
}

void formBranches(Block &code, RankAgreement &agreement) {
  if (!code.getOps<WhenOp>().empty()) {
    Conditions conditions = findConditions(code, agreement);
    while (selectWhereCheaper(code, conditions, agreement))
      conditions = findConditions(code, agreement);
    releaseSlightOps(code, conditions);
    // From the last, because a predicate may be the result of an earlier run.
    std::vector<Run> runs = RunFinder(code, conditions).find();
    for (Run &run : llvm::reverse(runs))
      formBranch(run, conditions);
    eraseUnusedOps(code);
    for (Operation &op : code)
      agreement.add(&op);
  }
  for (Control control : code.getOps<Control>())
    formBranches(bodyOf(control), agreement);
}

struct FormBranches : impl::FormBranchesBase<FormBranches> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      RankAgreement agreement(program);
      formBranches(*program.getBody(), agreement);
    }
  }
};

} // namespace
} // namespace dtc
