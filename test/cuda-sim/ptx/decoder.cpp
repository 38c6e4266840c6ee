#include "test/cuda-sim/ptx/decoder.h"

#include <xmmintrin.h>

namespace cudasim::ptx {
namespace {

constexpr Type kPredicate = typeOf<bool>(), kAddress = typeOf<uint64_t>();
/// No label has this name.
constexpr const char *kFunctionEnd = "";

/// Appends a variable to a space of `size` bytes, and returns its offset.
int64_t append(int64_t &size, int64_t bytes, int64_t alignment) {
  int64_t offset = (size + alignment - 1) / alignment * alignment;
  size = offset + bytes;
  return offset;
}

} // namespace

Kernel decode(const Module &module, const Function &entry,
              const std::map<std::string, uint64_t> &addresses) {
  return Decoder(module, addresses).decode(entry);
}

Decoder::Decoder(const Module &module, const std::map<std::string, uint64_t> &addresses)
    : module(module), addresses(addresses) {}

Kernel Decoder::decode(const Function &entry) && {
  kernel = {
      .name = entry.name, .maxThreads = entry.maxThreads, .requiredThreads = entry.requiredThreads};
  temporary(kPredicate); // Slot 0, in which every bit starts set.
  carrySlot = temporary(kPredicate);
  Scope arguments;
  for (const Variable &parameter : entry.parameters) {
    int64_t offset = append(kernel.parameterBytes, parameter.bytes, parameter.alignment);
    kernel.parameters.push_back({offset, parameter.bytes});
    arguments[parameter.name] = {Space::Parameter, parameter.type, kParameterStart + offset};
  }
  emitFunction(entry, std::move(arguments));
  kernel.code.push_back({.line = entry.line, .flow = Flow::Exit});
  return std::move(kernel);
}

//===--- Functions and control flow ---===//

void Decoder::emitFunction(const Function &function, Scope arguments) {
  Frame &frame = frames.emplace_back(Frame{&function, {std::move(arguments)}});
  emitBlock(function.body);
  frame.labels[kFunctionEnd] = std::ssize(kernel.code);
  for (const auto &[index, label] : frame.branches) {
    if (!frame.labels.contains(label))
      throw InvalidPtx(kernel.code[index].line, "unknown label {}", label);
    Instruction &branch = kernel.code[index];
    if (branch.flow == Flow::Branch)
      branch.immediate = frame.labels[label];
    else
      kernel.jumpTables[branch.immediate].push_back(frame.labels[label]);
  }
  frames.pop_back();
}

void Decoder::emitBlock(const Block &block) {
  Frame &frame = frames.back();
  Scope &scope = frame.scopes.emplace_front();
  for (const auto &statement : block.statements) {
    if (const auto *next = std::get_if<Operation>(&statement)) {
      emitOperation(*next);
    } else if (const auto *variable = std::get_if<Variable>(&statement)) {
      if (!scope.emplace(variable->name, allocate(*variable)).second)
        throw InvalidPtx(variable->line, "{} is declared twice", variable->name);
    } else if (const auto *label = std::get_if<Label>(&statement)) {
      if (!frame.labels.emplace(label->name, kernel.code.size()).second)
        throw InvalidPtx(label->line, "{} is declared twice", label->name);
      frame.jumpTargets[label->name] = &label->targets;
    } else {
      emitBlock(std::get<Block>(statement));
    }
  }
  frame.scopes.pop_front();
}

void Decoder::emitOperation(const Operation &next) {
  operation = &next;
  std::string_view rest = next.opcode, name = rest.substr(0, rest.find('.'));
  bool onFloats = false;
  for (rest.remove_prefix(name.size()); !rest.empty();) {
    std::string_view modifier = modifiers.emplace_back(rest.substr(1, rest.find('.', 1) - 1));
    rest.remove_prefix(modifier.size() + 1);
    onFloats |= Type::named(modifier).value_or(Type{}).isFloat();
  }
  pattern = {.line = next.line};
  if (next.guard) {
    pattern.guard = slotOf(*next.guard, kPredicate);
    pattern.guardFlip = next.guard->negated ? ~Mask{} : 0;
  }
  for (const Rules *rules : {onFloats ? &floatRules() : &integerRules(), &movementRules(),
                             &memoryRules(), &warpRules()}) {
    auto rule = rules->find(name);
    if (rule == rules->end())
      continue;
    rule->second(*this);
    if (!modifiers.empty())
      fail("unknown modifier .{}", modifiers.front());
    kernel.code.insert(kernel.code.end(), epilogue.begin(), epilogue.end());
    epilogue.clear();
    return;
  }
  fail("unknown opcode");
}

void Decoder::branch() {
  take("uni");
  check(!operands(1)[0].name.empty());
  frames.back().branches.emplace_back(kernel.code.size(), operands()[0].name);
  emit(nullptr).flow = Flow::Branch;
}

void Decoder::indexedBranch() {
  check(take("idx"));
  take("uni");
  Frame &frame = frames.back();
  auto table = frame.jumpTargets.find(operands(2)[1].name);
  check(table != frame.jumpTargets.end());
  Instruction &jump = emit(nullptr, {source(operands()[0], typeOf<uint32_t>())});
  jump.flow = Flow::IndexedBranch;
  jump.immediate = std::ssize(kernel.jumpTables);
  kernel.jumpTables.emplace_back();
  for (const std::string &label : *table->second)
    frame.branches.emplace_back(kernel.code.size() - 1, label);
}

void Decoder::leave() {
  take("uni");
  operands(0);
  frames.back().branches.emplace_back(kernel.code.size(), kFunctionEnd);
  emit(nullptr).flow = Flow::Branch;
}

void Decoder::call() {
  take("uni");
  check(modifiers.empty() && !operation->guard && !operands().empty());
  size_t position = operands()[0].kind == Operand::List ? 1 : 0;
  check(operands().size() > position && operands().size() <= position + 2);
  const std::string &name = operands()[position].name;
  auto callee = std::ranges::find(module.functions, name, &Function::name);
  if (callee == module.functions.end() || callee->isEntry)
    fail("unknown function {}", name);
  if (std::ranges::count(frames, &*callee, &Frame::function) != 0)
    fail("{} is recursive", name);

  Scope arguments;
  auto bind = [&](const std::vector<Variable> &formals, const Operand &actuals) {
    check(formals.size() == actuals.items.size());
    for (size_t i = 0; i < formals.size(); ++i)
      arguments[formals[i].name] = lookUp(actuals.items[i].name);
  };
  bind(callee->results, position == 1 ? operands()[0] : Operand{});
  bind(callee->parameters, operands().size() > position + 1 ? operands().back() : Operand{});
  emitFunction(*callee, std::move(arguments));
}

void Decoder::barrier() {
  const Operand &number = operands(1)[0];
  check(number.kind == Operand::Integer && number.bits < 16 && !operation->guard);
  Instruction &instruction = emit(nullptr);
  instruction.flow = Flow::Barrier;
  instruction.immediate = static_cast<int64_t>(number.bits);
  kernel.hasBarrier = true;
}

//===--- Modifiers ---===//

void Decoder::needTarget(int target) const {
  if (module.target < target)
    fail("needs sm_{}, but the target is sm_{}", target, module.target);
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

int Decoder::takeOneOf(std::initializer_list<std::string_view> choices) {
  for (const std::string_view &choice : choices)
    if (take(choice))
      return static_cast<int>(&choice - choices.begin());
  return -1;
}

Type Decoder::takeType() {
  for (std::string_view modifier : modifiers)
    if (std::optional<Type> type = Type::named(modifier); type && take(modifier))
      return *type;
  fail("no known type");
}

Space Decoder::takeSpace() {
  for (std::string_view modifier : modifiers)
    if (auto space = spaceNamed(modifier); space && space != Space::Register && take(modifier))
      return *space;
  return Space::Generic;
}

std::optional<Rounding> Decoder::takeRounding() {
  int choice = takeOneOf({"rn", "rm", "rp", "rz"});
  return choice < 0 ? std::nullopt : std::optional(static_cast<Rounding>(choice));
}

void Decoder::setRounding(Rounding rounding) {
  pattern.floatMode |= static_cast<int>(rounding) * _MM_ROUND_DOWN;
}

void Decoder::setFlushing() {
  constexpr int kDenormalsAreZero = 0x40;
  pattern.floatMode |= _MM_FLUSH_ZERO_ON | kDenormalsAreZero;
}

//===--- Names ---===//

Decoder::Symbol Decoder::allocate(const Variable &variable) {
  Symbol symbol{variable.space, variable.type, 0, variable.family};
  switch (variable.space) {
  case Space::Register:
    break;
  case Space::Shared:
    // Dynamic shared memory starts where the static variables seen so far end.
    if (usesDynamicShared && !variable.external)
      throw InvalidPtx(variable.line, "static shared memory after dynamic is not simulated");
    usesDynamicShared = variable.external;
    symbol.place = kSharedStart + append(kernel.sharedBytes, variable.bytes, variable.alignment);
    break;
  case Space::Local:
  case Space::Parameter: // The arguments of calls live in the thread's own memory.
    symbol.space = Space::Local;
    symbol.place = kLocalStart + append(kernel.localBytes, variable.bytes, variable.alignment);
    break;
  default:
    if (!addresses.contains(variable.name))
      throw InvalidPtx(variable.line, "{} must be declared outside functions", variable.name);
    symbol.place = addresses.at(variable.name);
  }
  return symbol;
}

Decoder::Symbol *Decoder::find(const std::string &name) {
  size_t digits = name.find_last_not_of("0123456789") + 1;
  for (Scope &scope : frames.back().scopes) { // The innermost is first.
    if (auto found = scope.find(name); found != scope.end() && found->second.family == 0)
      return &found->second;
    auto family = scope.find(name.substr(0, digits));
    if (family != scope.end() && digits < name.size() &&
        std::strtoll(&name[digits], nullptr, 10) < family->second.family)
      return &(scope[name] = {Space::Register, family->second.type});
  }
  // A module's shared variable takes room only in the kernels that name it.
  if (!globals.contains(name)) {
    auto variable = std::ranges::find(module.variables, name, &Variable::name);
    if (variable == module.variables.end())
      return nullptr;
    globals[name] = allocate(*variable);
  }
  return &globals[name];
}

Decoder::Symbol &Decoder::lookUp(const std::string &name) {
  Symbol *symbol = find(name);
  if (!symbol)
    fail("unknown name '{}'", name);
  return *symbol;
}

std::optional<Slot> Decoder::specialRegister(const std::string &name) {
  static const std::map<std::string, SpecialRegister> kRegisters = [] {
    std::map<std::string, SpecialRegister> registers{{"%laneid", {SpecialRegister::Lane}}};
    constexpr std::array kNames{"tid", "ntid", "ctaid", "nctaid"};
    for (int kind = 0; kind < 4; ++kind)
      for (int axis = 0; axis < 3; ++axis)
        registers[fmt::format("%{}.{}", kNames[kind], "xyz"[axis])] = {
            static_cast<SpecialRegister::Kind>(kind), axis};
    return registers;
  }();
  if (name == "WARP_SZ")
    return literal(kLanes, typeOf<uint32_t>());
  auto found = kRegisters.find(name);
  if (found == kRegisters.end())
    return std::nullopt;
  SpecialRegister special = found->second;
  special.slot = temporary(typeOf<uint32_t>());
  kernel.specialRegisters.push_back(special);
  return special.slot;
}

//===--- Operands ---===//

const std::vector<Operand> &Decoder::operands(size_t count) const {
  if (operands().size() != count)
    fail("expected {} operands, but found {}", count, operands().size());
  return operands();
}

Slot Decoder::temporary(Type type) {
  int64_t size = std::ssize(kernel.registers);
  int64_t slot = type.bytes == 0 ? append(size, sizeof(Mask), sizeof(Mask))
                                 : append(size, type.bytes * kLanes, kLanes);
  kernel.registers.resize(size, std::byte{0xFF});
  return slot;
}

Slot Decoder::literal(uint64_t bits, Type type) {
  auto [entry, isNew] = literals.try_emplace({bits, type.bytes});
  if (isNew) {
    entry->second = temporary(type);
    std::byte *values = &kernel.registers[entry->second];
    if (type == kPredicate)
      std::memset(values, bits != 0 ? 0xFF : 0, sizeof(Mask));
    for (int lane = 0; lane < kLanes; ++lane)
      std::memcpy(values + lane * type.bytes, &bits, type.bytes);
  }
  return entry->second;
}

Slot Decoder::slotOf(const Operand &operand, Type type) {
  if (operand.kind != Operand::Name)
    fail("expected a register");
  Symbol &symbol = lookUp(operand.name);
  if (symbol.space != Space::Register || symbol.type.bytes != type.bytes)
    fail("{} is not a register of the right size", operand.name);
  if (symbol.place == 0)
    symbol.place = temporary(type);
  return symbol.place;
}

Slot Decoder::source(const Operand &operand, Type type) {
  switch (operand.kind) {
  case Operand::Integer:
    check(!type.isFloat());
    return literal(operand.bits, type);
  case Operand::Single:
  case Operand::Double:
    check(type.bytes == (operand.kind == Operand::Single ? 4 : 8));
    return literal(operand.bits, type);
  case Operand::Name:
    break;
  default:
    fail("expected a value");
  }
  const Symbol *symbol = find(operand.name);
  if (std::optional<Slot> special; !symbol && type.bytes == 4)
    if (special = specialRegister(operand.name); special)
      return *special;
  if (symbol && symbol->space != Space::Register && type.bytes >= 4 && !type.isFloat())
    return literal(symbol->place, type);
  Slot slot = slotOf(operand, type);
  if (!operand.negated)
    return slot;
  check(type == kPredicate);
  Slot negation = temporary(kPredicate);
  emit(mapLanes<Cost::Cheap, std::logical_not<>, bool, bool>, {negation, slot});
  return negation;
}

Slot Decoder::target(const Operand &operand, Type type) {
  check(!operand.negated);
  return operand.name == "_" ? temporary(type) : slotOf(operand, type);
}

std::optional<Type> Decoder::widerRegister(const Operand &operand, Type type) {
  const Symbol *symbol = operand.kind == Operand::Name ? find(operand.name) : nullptr;
  if (symbol && symbol->space == Space::Register && symbol->type.bytes > type.bytes)
    return symbol->type;
  return std::nullopt;
}

Slot Decoder::narrowedSource(const Operand &operand, Type type) {
  std::optional<Type> wide = widerRegister(operand, type);
  if (!wide)
    return source(operand, type);
  Slot narrow = temporary(type);
  emit(resizeHandler(*wide, type.bytes), {narrow, source(operand, *wide)});
  return narrow;
}

Slot Decoder::widenedTarget(const Operand &operand, Type type) {
  std::optional<Type> wide = widerRegister(operand, type);
  if (!wide)
    return target(operand, type);
  Instruction &widening = epilogue.emplace_back(pattern);
  widening.run = resizeHandler(type, wide->bytes);
  widening.operands = {target(operand, *wide), temporary(type)};
  return widening.operands[1];
}

Decoder::Address Decoder::address(const Operand &operand, Space space) {
  if (operand.kind != Operand::Address)
    fail("expected an address");
  auto offset = static_cast<int64_t>(operand.bits);
  if (operand.name.empty())
    return {literal(0, kAddress), offset, space};
  const Symbol &symbol = lookUp(operand.name);
  if (symbol.space != Space::Register) {
    bool isArgument = space == Space::Parameter && symbol.space == Space::Local;
    if (symbol.space != space && !isArgument)
      fail("{} is in another state space", operand.name);
    return {literal(symbol.place, kAddress), offset, symbol.space};
  }
  Operand base{.name = operand.name};
  if (symbol.type.bytes != 4 || space == Space::Global || space == Space::Generic)
    return {slotOf(base, kAddress), offset, space};
  // A short address wraps around in 32 bits, its offset included.
  Slot wide = temporary(kAddress);
  constexpr Type kShort = typeOf<uint32_t>();
  emit(mapLanes<Cost::Cheap, std::plus<>, uint64_t, uint32_t, uint32_t>,
       {wide, slotOf(base, kShort), literal(operand.bits, kShort)});
  return {wide, 0, space};
}

//===--- Instructions ---===//

Instruction &Decoder::emit(Handler handler, std::array<Slot, 6> slots) {
  Instruction &instruction = kernel.code.emplace_back(pattern);
  instruction.run = handler;
  instruction.operands = slots;
  return instruction;
}

void Decoder::bindAndEmit(Handler handler, std::initializer_list<Type> types) {
  std::array<Slot, 6> slots{target(operands(types.size())[0], *types.begin())};
  for (size_t i = 1; i < types.size(); ++i)
    slots[i] = source(operands()[i], types.begin()[i]);
  emit(handler, slots);
}

} // namespace cudasim::ptx
