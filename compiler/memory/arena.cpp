#include "compiler/memory/arena.h"

#include "compiler/memory/aliases.h"
#include "dialects/kernel/kernel.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

int64_t alignedBytes(Type type) {
  return static_cast<int64_t>(llvm::alignTo(specOf(type).bytes(), plan::PlanDialect::kAlignment));
}

/// Whether the op may put `result` where it reads `operand`.
bool allowsOverwrite(OpResult result, OpOperand &operand, SymbolTableCollection &symbols) {
  unsigned output = result.getResultNumber(), input = operand.getOperandNumber();
  if (auto call = dyn_cast<kernel::CallOp>(result.getOwner()))
    return call.mayOverwrite(output, input, symbols);
  auto collective = dyn_cast<dist::CollectiveOp>(result.getOwner());
  return collective && collective.getKind() == dist::CollectiveKind::AllReduce && output == input;
}

} // namespace

ResidentMemory::ResidentMemory(ModuleOp module) {
  auto add = [&](Attribute key, Type type) {
    if (offsets.try_emplace(key, end).second)
      end += alignedBytes(type);
  };
  for (StateOp state : module.getOps<StateOp>())
    add(state.getSymNameAttr(), state.getType());
  for (ProgramOp program : module.getOps<ProgramOp>())
    for (ConstantOp literal : program.getOps<ConstantOp>())
      add(literal.getValue(), literal.getType());
}

ProgramMemory::ProgramMemory(ProgramOp program, const ResidentMemory &resident,
                             SymbolTableCollection &symbols)
    : resident(resident), symbols(symbols) {
  findLastUses(program);
  for (ReadOp read : program.getOps<ReadOp>())
    homes[read] = {read.getStateAttr().getAttr()};
  for (ConstantOp literal : program.getOps<ConstantOp>())
    homes[literal] = {literal.getValue()};

  SmallVector<WriteOp> copied;
  for (WriteOp write : program.getOps<WriteOp>())
    if (!tryToWriteInPlace(write))
      copied.push_back(write);
  for (Operation &op : *program.getBody()) {
    for (OpResult result : op.getResults()) {
      if (!isAlias(&op) && !homes.contains(result)) {
        Home home = homeFor(result);
        homes[result] = home;
      }
    }
  }
  planCopies(program, copied);
  temporaryBytes = pack(blocks);
}

void ProgramMemory::findLastUses(ProgramOp program) {
  for (Operation &op : *program.getBody())
    moments[&op] = isa<InputOp, ScalarOp>(op) ? -1 : end++;
  for (Operation &op : *program.getBody()) {
    if (isAlias(&op))
      continue;
    // Ops without results hand their operands over when the program ends.
    int64_t moment = op.getNumResults() > 0 ? moments.at(&op) : end;
    for (Value root : llvm::map_range(op.getOperands(), rootOf)) {
      lastUses[root] = std::max(lastUses.lookup(root), moment);
      if (auto read = root.getDefiningOp<ReadOp>()) {
        int64_t &lastRead = lastReads[read.getStateAttr().getAttr()];
        lastRead = std::max(lastRead, moment);
      }
    }
  }
}

bool ProgramMemory::mayOverwrite(OpResult result, Home home) const {
  return llvm::all_of(result.getOwner()->getOpOperands(), [&](OpOperand &operand) {
    auto found = homes.find(rootOf(operand.get()));
    return found == homes.end() || found->second != home ||
           allowsOverwrite(result, operand, symbols);
  });
}

bool ProgramMemory::tryToWriteInPlace(WriteOp write) {
  Home state = {write.getStateAttr().getAttr()};
  auto result = cast<OpResult>(rootOf(write.getValue()));
  if (auto found = homes.find(result); found != homes.end())
    return found->second == state;
  int64_t moment = moments.at(result.getOwner());
  if (moment < 0 || lastReads.lookup(state.key) > moment || !mayOverwrite(result, state))
    return false;
  homes[result] = state;
  return true;
}

ProgramMemory::Home ProgramMemory::newBlock(Value value, int64_t first, int64_t last) {
  blocks.push_back({.bytes = alignedBytes(value.getType()), .first = first, .last = last});
  return {.block = blocks.size() - 1};
}

/// Takes over the block of an operand that ends here, if the op allows that.
ProgramMemory::Home ProgramMemory::homeFor(OpResult result) {
  Operation *op = result.getOwner();
  int64_t moment = moments.at(op), last = std::max(lastUses.lookup(result), moment + 1);
  for (OpOperand &operand : op->getOpOperands()) {
    Home home = homes.at(rootOf(operand.get()));
    if (!home.key && blocks[home.block].last == moment &&
        allowsOverwrite(result, operand, symbols) && mayOverwrite(result, home)) {
      blocks[home.block].last = last;
      return home;
    }
  }
  return newBlock(result, moment, last);
}

/// The old value of a state may be an output, or the new value of another state. Such values are
/// set aside before any state is replaced.
void ProgramMemory::planCopies(ProgramOp program, ArrayRef<WriteOp> writes) {
  DenseSet<Attribute> replaced;
  for (WriteOp write : writes)
    replaced.insert(write.getStateAttr());
  for (ReadOp read : program.getOps<ReadOp>()) {
    if (replaced.contains(read.getStateAttr()) && lastUses.lookup(read) == end) {
      setAside[read] = newBlock(read, end, end);
      moves.push_back({read.getLoc(), read, homes.at(read), setAside.at(read)});
    }
  }
  for (WriteOp write : writes)
    moves.push_back({write.getLoc(),
                     write.getValue(),
                     finalHomeOf(write.getValue()),
                     {write.getStateAttr().getAttr()}});
}

ProgramMemory::Home ProgramMemory::finalHomeOf(Value value) const {
  return setAside.lookup_or(rootOf(value), homes.at(rootOf(value)));
}

int64_t ProgramMemory::offsetOf(Home home) const {
  return home.key ? resident.offsetOf(home.key) : resident.bytes() + blocks[home.block].offset;
}

int64_t ProgramMemory::offsetOf(Value value) const { return offsetOf(homes.at(rootOf(value))); }

int64_t ProgramMemory::finalOffsetOf(Value value) const { return offsetOf(finalHomeOf(value)); }

SmallVector<ProgramMemory::Copy> ProgramMemory::finalCopies() const {
  return llvm::map_to_vector(moves, [&](const Move &move) {
    return Copy{move.location, move.value, offsetOf(move.source), offsetOf(move.target)};
  });
}

} // namespace dtc
