#include "compiler/buffers/arena.h"

#include "compiler/analysis/aliases.h"
#include "compiler/analysis/overwriting.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

Block &codeOf(Operation *owner) { return owner->getRegion(0).front(); }

} // namespace

ResidentMemory::ResidentMemory(ModuleOp module, const Target::Memory &target) : target(target) {
  auto add = [&](Attribute key, Type type) {
    if (offsets.try_emplace(key, end).second)
      end += bytesFor(type);
  };
  for (StateOp state : module.getOps<StateOp>())
    if (!state->hasAttr(plan::PlanDialect::kOffloaded))
      add(state.getSymNameAttr(), state.getType());
  for (Block *code : blocksOf(module))
    for (ConstantOp literal : code->getOps<ConstantOp>())
      add(literal.getValue(), literal.getType());
}

ProgramMemory::ProgramMemory(ProgramOp program, const ResidentMemory &resident,
                             SymbolTableCollection &symbols)
    : resident(resident), symbols(symbols) {
  int64_t now = 0;
  findMoments(program, now);
  for (ReadOp read : program.getOps<ReadOp>())
    settle(read, {read.getStateAttr().getAttr()});
  SmallVector<Write> writes;
  for (WriteOp write : program.getOps<WriteOp>())
    writes.push_back({originOf(write), write.getValue(), {write.getStateAttr().getAttr()}});
  place(program, writes);
  temporaryBytes = pack(blocks);
}

void ProgramMemory::findMoments(Operation *op, int64_t &now) {
  int64_t first = isa<InputOp, ScalarOp>(op) ? 0 : now++, last = first;
  if (op->getNumRegions() > 0) {
    for (Operation &inner : codeOf(op))
      findMoments(&inner, now);
    last = now++;
  }
  spans[op] = {first, last};
}

void ProgramMemory::findLastUses(Operation *owner) {
  for (Operation &op : codeOf(owner)) {
    if (isAlias(&op))
      continue;
    int64_t moment = spans.at(isHandOver(&op) ? owner : &op).last;
    for (Value root : llvm::map_range(op.getOperands(), rootOf))
      lastUses[root] = std::max(lastUses.lookup(root), moment);
  }
}

/// Reads and arguments have their homes already.
void ProgramMemory::place(Operation *owner, ArrayRef<Write> writes) {
  Block &code = codeOf(owner);
  findLastUses(owner);
  for (ConstantOp literal : code.getOps<ConstantOp>())
    settle(literal, {literal.getValue()});
  LastReads lastReads;
  for (Operation &op : code) {
    if (isa<ReadOp, ArgumentOp>(op)) {
      Home home = homes.at(op.getResult(0));
      int64_t &lastRead = lastReads[{home.key, home.block}];
      lastRead = std::max(lastRead, lastUses.lookup(op.getResult(0)));
    }
  }

  SmallVector<Write> copied;
  for (const Write &write : writes)
    if (!tryToWriteInPlace(write.value, write.home, lastReads))
      copied.push_back(write);
  for (Operation &op : code) {
    for (OpResult result : op.getResults()) {
      if (!isAlias(&op) && !homes.contains(result)) {
        settle(result, homeFor(result));
      }
    }
    if (auto control = dyn_cast<Control>(op))
      placeRegion(control);
  }
  planCopies(owner, copied);
}

void ProgramMemory::placeRegion(Control op) {
  auto homeOf = [&](Value value) { return homes.at(rootOf(value)); };
  for (auto [input, result] :
       llvm::zip(op.getInputs().take_front(op.getCarried()), op->getResults()))
    if (homeOf(input) != homeOf(result))
      firstMoves[op].push_back({originOf(op), input, homeOf(input), homeOf(result)});
  for (ArgumentOp argument : bodyOf(op).getOps<ArgumentOp>()) {
    settle(argument,
           homeOf(isCarried(argument) ? op->getResult(argument.getIndex()) : inputOf(argument)));
  }
  if (isa<LoopOp>(op)) {
    Type type = RankedTensorType::get({}, IntegerType::get(op.getContext(), 64));
    counters[op] = newBlock(type, spans.at(op).first, spans.at(op).last);
    for (IterationOp iteration : bodyOf(op).getOps<IterationOp>())
      settle(iteration, counters.at(op));
  }
  SmallVector<Write> writes;
  for (auto [value, result] : llvm::zip_equal(yieldOf(op).getValues(), op->getResults()))
    writes.push_back({originOf(value), value, homeOf(result)});
  place(op, writes);
}

void ProgramMemory::settle(Value value, Home home) {
  homes[value] = home;
  if (home.key)
    tenants[home.key].push_back(value);
}

bool ProgramMemory::mayOverwrite(OpResult result, Home home) const {
  // A launch that updates all parameters has many operands, and each state has few uses.
  if (home.key) {
    SmallVector<Value, 2> names = tenants.lookup(home.key);
    while (!names.empty())
      for (OpOperand &use : names.pop_back_val().getUses())
        if (isAlias(use.getOwner()))
          names.push_back(use.getOwner()->getResult(0));
        else if (use.getOwner() == result.getOwner() && !allowsOverwrite(result, use, symbols))
          return false;
    return true;
  }
  return llvm::all_of(result.getOwner()->getOpOperands(), [&](OpOperand &operand) {
    auto found = homes.find(rootOf(operand.get()));
    return found == homes.end() || found->second != home ||
           allowsOverwrite(result, operand, symbols);
  });
}

bool ProgramMemory::tryToWriteInPlace(Value value, Home home, const LastReads &lastReads) {
  auto result = cast<OpResult>(rootOf(value));
  if (auto found = homes.find(result); found != homes.end())
    return found->second == home;
  Operation *op = result.getOwner();
  int64_t moment = spans.at(op).last;
  if (isa<InputOp, ScalarOp>(op) || lastReads.lookup({home.key, home.block}) > moment ||
      !mayOverwrite(result, home))
    return false;
  settle(result, home);

  // What a region carries had best be there before it.
  auto control = dyn_cast<Control>(op);
  if (control && result.getResultNumber() < control.getCarried()) {
    Value first = rootOf(control.getInputs()[result.getResultNumber()]);
    if (lastUses.lookup(first) == moment &&
        llvm::count(llvm::map_range(op->getOperands(), rootOf), first) == 1)
      tryToWriteInPlace(first, home, lastReads);
  }
  return true;
}

ProgramMemory::Home ProgramMemory::newBlock(Type type, int64_t first, int64_t last) {
  blocks.push_back({.bytes = resident.bytesFor(type), .first = first, .last = last});
  blockTypes.push_back(type);
  return {.block = blocks.size() - 1};
}

/// Takes over the block of an operand that ends here, if the op allows that.
ProgramMemory::Home ProgramMemory::homeFor(OpResult result) {
  Operation *op = result.getOwner();
  Span span = spans.at(op);
  int64_t last = std::max(lastUses.lookup(result), span.last + 1);
  for (OpOperand &operand : op->getOpOperands()) {
    Home home = homes.at(rootOf(operand.get()));
    if (!home.key && blocks[home.block].last == span.last &&
        allowsOverwrite(result, operand, symbols) && mayOverwrite(result, home)) {
      blocks[home.block].last = last;
      return home;
    }
  }
  return newBlock(result.getType(), span.first, last);
}

/// The old value of a state may be an output, or the new value of another state. Such values are
/// set aside before any state is replaced.
void ProgramMemory::planCopies(Operation *owner, ArrayRef<Write> writes) {
  DenseSet<LastReads::key_type> replaced;
  for (const Write &write : writes)
    replaced.insert({write.home.key, write.home.block});
  int64_t end = spans.at(owner).last;
  SmallVector<Move, 0> &moves = finalMoves[owner];
  for (Operation &op : codeOf(owner)) {
    if (!isa<ReadOp, ArgumentOp>(op))
      continue;
    Value old = op.getResult(0);
    Home home = homes.at(old);
    if (replaced.contains({home.key, home.block}) && lastUses.lookup(old) == end) {
      setAside[old] = newBlock(old.getType(), end, end);
      moves.push_back({originOf(&op), old, home, setAside.at(old)});
    }
  }
  for (const Write &write : writes)
    moves.push_back({write.origin, write.value, finalHomeOf(write.value), write.home});
}

ProgramMemory::Home ProgramMemory::finalHomeOf(Value value) const {
  return setAside.lookup_or(rootOf(value), homes.at(rootOf(value)));
}

int64_t ProgramMemory::offsetOf(Home home) const {
  return home.key ? resident.offsetOf(home.key) : resident.bytes() + blocks[home.block].offset;
}

int64_t ProgramMemory::offsetOf(Value value) const { return offsetOf(homes.at(rootOf(value))); }

int64_t ProgramMemory::finalOffsetOf(Value value) const { return offsetOf(finalHomeOf(value)); }

SmallVector<std::pair<Lifetime, Type>, 0> ProgramMemory::temporaries() const {
  SmallVector<std::pair<Lifetime, Type>, 0> all;
  for (auto [block, type] : llvm::zip_equal(blocks, blockTypes))
    all.emplace_back(block, type).first.offset += resident.bytes();
  return all;
}

SmallVector<ProgramMemory::Copy> ProgramMemory::copiesOf(ArrayRef<Move> moves) const {
  return llvm::map_to_vector(moves, [&](const Move &move) {
    return Copy{move.origin, move.value, offsetOf(move.source), offsetOf(move.target)};
  });
}

SmallVector<ProgramMemory::Copy> ProgramMemory::firstCopies(Control op) const {
  return copiesOf(firstMoves.lookup(op));
}

SmallVector<ProgramMemory::Copy> ProgramMemory::finalCopies(Operation *owner) const {
  return copiesOf(finalMoves.lookup(owner));
}

} // namespace dtc
