#include "compiler/structure/conditions.h"

#include "compiler/analysis/op_cost.h"
#include "dialects/dist/dist.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace graph;

RankAgreement::RankAgreement(ProgramOp program) : states(program->getParentOp()) {
  for (dist::AxisAttr axis : dist::meshOf(program.getParentOp()))
    if (axis.getRanks() > 1)
      axes.try_emplace(dist::rankScalarName(axis), Axes{1} << axes.size());
  for (Operation &op : *program.getBody())
    add(&op);
}

RankAgreement::Axes RankAgreement::axisNamed(StringRef scalarName) {
  return axes.lookup(scalarName);
}

RankAgreement::Axes RankAgreement::splitAxes(Operation *owner, Value local) {
  Axes all = 0;
  for (dist::SplitAttr split : dist::Layout::of(owner, typeOf(local)).splits)
    all |= axisNamed(dist::rankScalarName(split.getAxis()));
  return all;
}

void RankAgreement::add(Operation *op) {
  Axes differs = 0;
  for (Value operand : op->getOperands())
    differs |= differences.lookup(operand);
  if (auto scalar = dyn_cast<ScalarOp>(op)) {
    differs = axisNamed(scalar.getName());
  } else if (auto read = dyn_cast<ReadOp>(op)) {
    differs = splitAxes(states.lookup(read.getState()), read);
  } else if (auto input = dyn_cast<InputOp>(op)) {
    differs = splitAxes(input, input);
  } else if (auto collective = dyn_cast<dist::CollectiveOp>(op)) {
    Axes axis = axisNamed(dist::rankScalarName(collective.getAxis()));
    bool givesAllTheSame = collective.getKind() == dist::CollectiveKind::AllReduce ||
                           collective.getKind() == dist::CollectiveKind::AllGather;
    differs = givesAllTheSame ? differs & ~axis : differs | axis;
  } else if (auto argument = dyn_cast<ArgumentOp>(op)) {
    bool changes = isCarried(argument) && !isa<IfOp>(op->getParentOp());
    differs = changes ? (Axes{1} << axes.size()) - 1 : differences.lookup(inputOf(argument));
  } else if (auto control = dyn_cast<Control>(op)) {
    for (Operation &inner : bodyOf(control))
      add(&inner);
    // The results of a scan follow from its operands alone.
    if (!isa<ScanOp>(op))
      for (Value yielded : yieldOf(control).getValues())
        differs |= differences.lookup(yielded);
  }
  for (Value result : op->getResults())
    differences[result] = differs;
}

Value findImplied(Value predicate, function_ref<bool(Value)> accepts) {
  if (!predicate || accepts(predicate))
    return predicate;
  if (auto both = predicate.getDefiningOp<MapOp>(); both && both.getFunction() == Function::And)
    for (Value part : both.getInputs())
      if (Value found = findImplied(part, accepts))
        return found;
  return nullptr;
}

bool implies(Value predicate, Value other) {
  return findImplied(predicate, [&](Value part) { return part == other; }) != nullptr;
}

namespace {

/// Null if the use is always needed.
Value conditionOf(OpOperand &use, const Conditions &conditions) {
  if (Value outer = conditions.lookup(use.getOwner()))
    return outer;
  auto when = dyn_cast<WhenOp>(use.getOwner());
  return when && &use == &when.getValueMutable() ? when.getPredicate() : Value();
}

void bypass(WhenOp when, const Conditions &conditions) {
  for (OpOperand &use : llvm::make_early_inc_range(when->getUses())) {
    auto user = dyn_cast<WhenOp>(use.getOwner());
    if (implies(conditionOf(use, conditions), when.getPredicate()))
      use.set(when.getValue());
    else if (user && user.getPredicate() == when.getPredicate() &&
             &use == &user.getOtherwiseMutable())
      use.set(when.getOtherwise());
  }
}

/// Moves the predicates that follow from counters and the like to the start.
void hoistPredicates(Block &code) {
  DenseSet<Operation *> early, hoisted;
  for (Operation &op : code)
    if (isSlight(&op) && llvm::all_of(op.getOperands(), [&](Value operand) {
          return early.contains(operand.getDefiningOp());
        }))
      early.insert(&op);
  SmallVector<Operation *> lastFirst;
  for (Operation &op : llvm::reverse(code)) {
    if (auto when = dyn_cast<WhenOp>(op);
        when && early.contains(when.getPredicate().getDefiningOp()))
      hoisted.insert(when.getPredicate().getDefiningOp());
    if (!hoisted.contains(&op))
      continue;
    lastFirst.push_back(&op);
    for (Value operand : op.getOperands())
      hoisted.insert(operand.getDefiningOp());
  }
  for (Operation *op : lastFirst)
    op->moveBefore(&code, code.begin());
}

/// The model's ops do not wait for a predicate, since they would keep activations alive meanwhile.
bool mayDependOn(Operation *op, Value predicate, const RankAgreement &agreement) {
  if (isa<dist::CollectiveOp>(op) && !agreement.isShared(predicate))
    return false;
  return phaseOf(op) == Phase::Update || predicate.getDefiningOp()->isBeforeInBlock(op);
}

} // namespace

Conditions findConditions(Block &code, const RankAgreement &agreement) {
  hoistPredicates(code);
  Conditions conditions;
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(code))) {
    if (auto when = dyn_cast<WhenOp>(op))
      bypass(when, conditions);
    if (isOpTriviallyDead(&op)) {
      op.erase();
      continue;
    }
    if (op.use_empty() || isGiven(&op) || isa<Control>(op))
      continue;
    Value predicate = findImplied(conditionOf(*op.use_begin(), conditions),
                                  [&](Value p) { return mayDependOn(&op, p, agreement); });
    auto impliesIt = [&](OpOperand &use) {
      return implies(conditionOf(use, conditions), predicate);
    };
    if (predicate && llvm::all_of(op.getUses(), impliesIt))
      conditions[&op] = predicate;
  }
  return conditions;
}

} // namespace dtc
