// The model's ops keep their order. An op of the update is *ready* once the last of the model's ops
// that it depends on has run. An op that ends a tensor's update, or reduces a tensor to a few
// numbers, runs as soon as it is ready, together with the ops of the update that it needs:
//
//     backward 2, backward 1, update 1, update 2  =>  backward 2, update 2, backward 1, update 1
#include "compiler/analysis/aliases.h"
#include "compiler/analysis/liveness.h"
#include "compiler/schedule/offload/steps.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc::offload {
namespace {

using namespace graph;

/// Ops on scalars may move whatever their phase, since the update may need the result of a check.
bool isMovable(Operation *op) {
  auto isScalar = [](Value value) { return typeOf(value).getNumElements() == 1; };
  if (isHandOver(op))
    return false;
  return isAlias(op) || isPreset(op) || phaseOf(op) == Phase::Update ||
         llvm::all_of(op->getResults(), isScalar);
}

bool shrinks(Operation *op) {
  int64_t saved = 0;
  for (Value operand : op->getOperands())
    saved += isTemporary(operand) ? bytesOf(operand) : 0;
  for (Value result : op->getResults())
    saved -= 8 * bytesOf(result);
  return saved > 0;
}

class UpdateMover {
public:
  explicit UpdateMover(Block &program) : program(program) {
    DenseMap<Attribute, SmallVector<Operation *>> readers;
    for (ReadOp read : program.getOps<ReadOp>())
      for (OpOperand *use : usesOf(read))
        readers[read.getStateAttr()].push_back(use->getOwner());
    for (Operation &op : program)
      for (Value operand : op.getOperands())
        needs[&op].push_back(operand.getDefiningOp());
    for (WriteOp write : program.getOps<WriteOp>()) {
      Operation *producer = rootOf(write.getValue()).getDefiningOp();
      if (typeOf(write.getValue()).getNumElements() > 1)
        producers.insert(producer);
      // State is replaced in place only after all that read its old value.
      for (Operation *reader : readers[write.getStateAttr()])
        if (reader->isBeforeInBlock(producer))
          needs[producer].push_back(reader);
    }
  }

  void run() {
    SmallVector<Operation *> order = llvm::to_vector(llvm::make_pointer_range(program));
    // 1 more than a position in `order`; 0 for what needs none of the model's ops.
    DenseMap<Operation *, size_t> ready;
    std::vector<SmallVector<Operation *, 0>> due(order.size() + 1);
    for (auto [position, op] : llvm::enumerate(order)) {
      size_t own = isMovable(op) ? 0 : position + 1;
      for (Operation *needed : needs[op])
        own = std::max(own, ready.lookup(needed));
      ready[op] = own;
      if (isMovable(op) && (producers.contains(op) || shrinks(op)))
        due[own].push_back(op);
    }
    for (auto [position, op] : llvm::enumerate(order)) {
      place(op);
      for (Operation *update : due[position + 1])
        place(update);
    }
  }

private:
  void place(Operation *wanted) {
    SmallVector<std::pair<Operation *, size_t>> stack = {{wanted, 0}};
    while (!stack.empty()) {
      auto [op, next] = stack.back();
      if (!placed.contains(op) && next < needs[op].size()) {
        ++stack.back().second;
        stack.emplace_back(needs[op][next], 0);
        continue;
      }
      if (placed.insert(op).second)
        op->moveBefore(&program, program.end());
      stack.pop_back();
    }
  }

  Block &program;
  DenseMap<Operation *, SmallVector<Operation *>> needs;
  DenseSet<Operation *> producers, placed;
};

} // namespace

void updateEarly(Block &program) { UpdateMover(program).run(); }

} // namespace dtc::offload
