// Instances of blocks are compared op by op, and each family of equal ones becomes a function.
// Whatever an instance takes from outside becomes an input, and so does a number that differs from
// block to block, such as the key of a random draw.
#include "compiler/analysis/op_cost.h"
#include "compiler/structure/outline_policy.h"
#include "compiler/structure/passes.h"
#include "dialects/graph/calls.h"
#include "dialects/graph/control.h"
#include "dialects/graph/tidy.h"

#include <deque>

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_OUTLINEBLOCKS
#include "compiler/structure/passes.h.inc"

namespace {

using namespace graph;

/// Null unless the op is a read or a write.
FlatSymbolRefAttr stateNamedBy(Operation *op) {
  if (auto read = dyn_cast<ReadOp>(op))
    return read.getStateAttr();
  auto write = dyn_cast<WriteOp>(op);
  return write ? write.getStateAttr() : nullptr;
}

/// Blocks that differ only in such an op are still equal.
bool isNumber(Operation *op) {
  return isa<ConstantOp, KeyOp>(op) && shapeOf(op->getResult(0)).empty();
}

/// An instance, in terms that do not depend on which block it is.
struct Candidate : BlockInstance {
  Candidate(BlockInstance instance, const SymbolTable &table, const OutlinePolicy &policy);

  bool owns(Operation *op) const { return positions.contains(op); }
  bool isLike(const Candidate &other) const;

  DenseMap<Operation *, size_t> positions;
  /// In the order in which its ops name them.
  llvm::SetVector<StateOp> states;
  /// How the ops are wired, and their stages, phases and modules.
  std::vector<llvm::hash_code> modules;
  std::vector<intptr_t> wiring;
};

/// Stands for the path from `block` to `scope`.
llvm::hash_code hashOfPath(ScopeAttr scope, ScopeAttr block) {
  llvm::hash_code hash = 0;
  for (; scope != block; scope = scope.getParent()) {
    if (!scope)
      return 0;
    StringRef path = scope.getPath();
    path.consume_front(block.getPath());
    hash = llvm::hash_combine(hash, path, scope.getClassName());
  }
  return llvm::hash_combine(hash, block.getClassName());
}

Candidate::Candidate(BlockInstance instance, const SymbolTable &table, const OutlinePolicy &policy)
    : BlockInstance(std::move(instance)) {
  for (auto [op, stage] : llvm::zip_equal(ops, stages)) {
    wiring.insert(wiring.end(), {stage, static_cast<intptr_t>(phaseOf(op)), op->getNumOperands()});
    for (Value operand : op->getOperands()) {
      auto source = positions.find(operand.getDefiningOp());
      if (source == positions.end())
        wiring.insert(wiring.end(),
                      {-1, reinterpret_cast<intptr_t>(operand.getType().getAsOpaquePointer())});
      else
        wiring.insert(wiring.end(), {static_cast<intptr_t>(source->second),
                                     cast<OpResult>(operand).getResultNumber()});
    }
    if (FlatSymbolRefAttr name = stateNamedBy(op)) {
      auto state = table.lookup<StateOp>(name.getAttr());
      states.insert(state);
      wiring.push_back(llvm::find(states, state) - states.begin());
    } else if (!isFree(op)) {
      modules.push_back(hashOfPath(scopeOf(op), scope));
    }
    positions.try_emplace(op, positions.size());
  }
  // A call would give zeros to an output that has no gradient, and zero times infinity is NaN.
  for (Operation *op : ops)
    for (Value result : op->getResults())
      wiring.push_back(policy.isLoss(result) || llvm::any_of(result.getUses(), [&](OpOperand &use) {
                         return !owns(use.getOwner()) && policy.getsGradient(use);
                       }));
}

bool Candidate::isLike(const Candidate &other) const {
  auto areAlike = [](StateOp a, StateOp b) {
    return a.getRole() == b.getRole() && a.getType() == b.getType() &&
           a.getTrainable() == b.getTrainable() && !a.getMembers() && !b.getMembers() &&
           a->getDiscardableAttrDictionary() == b->getDiscardableAttrDictionary();
  };
  auto doTheSame = [](Operation *a, Operation *b) {
    if (isNumber(a) || stateNamedBy(a))
      return a->getName() == b->getName() && a->getResultTypes() == b->getResultTypes();
    return isSameComputation(a, b);
  };
  return wiring == other.wiring && modules == other.modules &&
         llvm::equal(states, other.states, areAlike) && llvm::equal(ops, other.ops, doTheSame);
}

/// Makes one function of equal instances, and replaces each with calls.
class Outliner {
public:
  explicit Outliner(ArrayRef<const Candidate *> family) : family(family), first(*family.front()) {
    for (auto [position, op] : llvm::enumerate(first.ops)) {
      auto isSame = [&](const Candidate *block) {
        return isSameComputation(op, block->ops[position]);
      };
      isPassed.push_back(isNumber(op) && !llvm::all_of(family, isSame));
      if (!isPassed.back())
        stages[first.stages[position]].positions.push_back(position);
    }
  }

  void run(ProgramOp program) {
    for (auto &[number, stage] : stages)
      findBorders(stage);
    FuncOp function = buildFunction(program);
    for (size_t index = 0; index < family.size(); ++index)
      call(function, index);
    for (auto [value, result] : replacements)
      value.replaceAllUsesWith(result);
    for (const Candidate *block : family)
      for (auto [op, stays] : llvm::zip_equal(block->ops, isPassed))
        if (!stays) {
          op->dropAllUses();
          op->erase();
        }
  }

private:
  /// A value for each instance.
  using Values = SmallVector<Value>;
  struct StagePlan {
    SmallVector<size_t, 0> positions;
    std::vector<Values> inputs, outputs;
  };

  Values across(size_t position, function_ref<Value(Operation *)> valueOf) const {
    return llvm::map_to_vector(
        family, [&](const Candidate *block) { return valueOf(block->ops[position]); });
  }

  bool isInside(Operation *op, const Candidate &block) const {
    auto position = block.positions.find(op);
    return position != block.positions.end() && !isPassed[position->second];
  }

  void findBorders(StagePlan &stage) {
    for (size_t position : stage.positions) {
      Operation *op = first.ops[position];
      for (OpOperand &operand : op->getOpOperands()) {
        if (isInside(operand.get().getDefiningOp(), first))
          continue;
        Values input = across(position, [&](Operation *each) {
          return each->getOperand(operand.getOperandNumber());
        });
        const size_t number = llvm::find(inputs, input) - inputs.begin();
        if (number == inputs.size())
          stage.inputs.push_back(inputs.emplace_back(std::move(input)));
        inputNumbers[&operand] = number;
      }
      for (OpResult result : op->getResults()) {
        Values output = across(
            position, [&](Operation *each) { return each->getResult(result.getResultNumber()); });
        for (auto [value, block] : llvm::zip_equal(output, family)) {
          if (llvm::any_of(value.getUsers(), [&](Operation *user) { return !block->owns(user); })) {
            stage.outputs.push_back(output);
            break;
          }
        }
      }
    }
  }

  static SmallVector<Value> valuesOf(ArrayRef<Values> all, size_t index) {
    return llvm::map_to_vector(all, [&](const Values &values) { return values[index]; });
  }
  static SmallVector<Type> typesAfterHandle(ArrayRef<Values> all, Type handle) {
    SmallVector<Type> types = {handle};
    for (const Values &values : all)
      types.push_back(values.front().getType());
    return types;
  }
  static ArrayAttr statesOf(const Candidate &block, Builder &b) {
    return b.getArrayAttr(llvm::map_to_vector(block.states, [](StateOp state) -> Attribute {
      return FlatSymbolRefAttr::get(state.getSymNameAttr());
    }));
  }
  static Origin originOfStage(int number, const Candidate &block) {
    return {block.ops.back()->getLoc(), number == 0 ? Phase::Forward : Phase::Update, block.scope};
  }

  FuncOp buildFunction(ProgramOp program) {
    auto b = Builder::atBlockBegin(originOfStage(0, first), program.getBody());
    const Type handle = RankedTensorType::get({}, b.getI1Type());
    auto function = FuncOp::create(b, handle, first.scope.getClassName(), statesOf(first, b));
    b.setInsertionPointToEnd(&function.getCode().emplaceBlock());
    Operation *entry = EnterOp::create(b, typesAfterHandle(stages.begin()->second.inputs, handle));
    IRMapping mapping;
    SmallVector<Value> arguments;
    for (auto it = stages.begin(); it != stages.end();) {
      const auto &[number, stage] = *it++;
      llvm::append_range(arguments, entry->getResults().drop_front());
      for (size_t position : stage.positions) {
        Operation *op = first.ops[position], *copy = b.clone(*op, mapping);
        for (OpOperand &operand : op->getOpOperands())
          if (auto input = inputNumbers.find(&operand); input != inputNumbers.end())
            copy->setOperand(operand.getOperandNumber(), arguments[input->second]);
      }
      auto outputs = llvm::map_to_vector(
          stage.outputs, [&](const Values &values) { return mapping.lookup(values.front()); });
      ArrayRef<Values> next = it == stages.end() ? ArrayRef<Values>() : ArrayRef(it->second.inputs);
      b.setOrigin(originOfStage(number, first));
      entry = SuspendOp::create(b, typesAfterHandle(next, handle), entry->getResult(0), outputs);
    }
    return function;
  }

  /// Each call stands where the last op of its stage did.
  void call(FuncOp function, size_t index) {
    const Candidate &block = *family[index];
    Value handle = function;
    for (const auto &[number, stage] : stages) {
      Builder b(originOfStage(number, block), block.ops[stage.positions.back()]);
      auto call = graph::CallOp::create(b, typesAfterHandle(stage.outputs, handle.getType()),
                                        handle, valuesOf(stage.inputs, index),
                                        handle == function ? statesOf(block, b) : nullptr);
      for (auto [value, result] :
           llvm::zip_equal(valuesOf(stage.outputs, index), call.getOutputs()))
        replacements.emplace_back(value, result);
      handle = call.getNext();
    }
  }

  ArrayRef<const Candidate *> family;
  const Candidate &first;
  /// For each op, whether it is a number that differs, and so stays in the caller.
  SmallVector<bool> isPassed;
  std::map<int, StagePlan> stages;
  /// Those of all stages.
  std::vector<Values> inputs;
  DenseMap<OpOperand *, size_t> inputNumbers;
  SmallVector<std::pair<Value, Value>> replacements;
};

struct OutlineBlocks : impl::OutlineBlocksBase<OutlineBlocks> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<graph::CallOp> calls;
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      // Both of these need the whole step in one list.
      if (program.getKind() == ProgramKind::Init || microBatchesOf(program) > 1 ||
          llvm::range_size(program.getOps<GradientOp>()) > 1)
        continue;
      mergeReads(*program.getBody());
      outline(program, findBlockInstances(program, leastCalls), /*needsChain=*/true);
      if (program.getKind() == ProgramKind::Train && calls.empty())
        calls = llvm::filter_to_vector(program.getOps<graph::CallOp>(), [](graph::CallOp call) {
          return call.getStates().has_value();
        });
    }
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      if (program.getKind() == ProgramKind::Init && !calls.empty())
        outline(program, findInitializers(program, calls), /*needsChain=*/false);
  }

  void outline(ProgramOp program, std::vector<BlockInstance> instances, bool needsChain) {
    if (instances.empty())
      return;
    const SymbolTable states(getOperation());
    const OutlinePolicy policy(program, instances, states);
    std::deque<Candidate> candidates;
    std::vector<SmallVector<const Candidate *>> families;
    for (BlockInstance &instance : instances) {
      const Candidate &block = candidates.emplace_back(std::move(instance), states, policy);
      if (!policy.suitsFunction(block))
        continue;
      auto family =
          llvm::find_if(families, [&](auto &known) { return block.isLike(*known.front()); });
      if (family == families.end())
        family = families.emplace(family);
      family->push_back(&block);
    }
    for (ArrayRef<const Candidate *> family : families) {
      // Blocks that run side by side, such as heads or experts, share kernels while they are flat.
      const int64_t chained = llvm::count_if(
          family.drop_front(), [](const Candidate *block) { return block->followsAnother; });
      if (needsChain && chained + 1 < leastCalls)
        continue;
      // The model's last block is where memory peaks. If flat, it can join the loss's chunks of
      // rows.
      if (needsChain && family.back() == &candidates.back())
        family = family.drop_back();
      if (family.size() > 1)
        Outliner(family).run(program);
    }
    restoreDataflowOrder(*program.getBody());
    eraseUnusedOps(*program.getBody());
  }
};

} // namespace
} // namespace dtc
