// Loads, stores and atomics, each checked for bounds and alignment.
#include "test/cuda-sim/device/errors.h"
#include "test/cuda-sim/ptx/decoder.h"

namespace cudasim::ptx {

void SharedAccesses::note(uint64_t offset, int warp, bool writes) {
  Users &users = history[offset];
  if (users.epoch != epoch)
    users = {epoch};
  auto isOther = [&](int user) { return user != kNobody && user != warp; };
  if (isOther(users.writer) || (writes && isOther(users.reader)))
    throw Fault(Fault::IllegalAddress,
                "warps race on byte {} of shared memory, with no barrier between them", offset);
  if (writes)
    users.writer = static_cast<int16_t>(warp);
  else
    users.reader = isOther(users.reader) ? kSeveral : static_cast<int16_t>(warp);
}

namespace {

enum class Access { Load, Store, Atomic };

bool isInWindow(uint64_t generic) { return generic >> 32 == kGenericWindow >> 32; }

/// Where the host keeps what one lane accesses. Operand 0 is the address.
std::byte *locate(const Instruction &instruction, Warp &warp, int lane, int bytes, Access access) {
  uint64_t address = warp.read<uint64_t>(instruction.operands[0], lane) + instruction.immediate;
  Space space = instruction.space;
  if (space == Space::Generic && isInWindow(address)) {
    address -= kGenericWindow;
    space = address >= kParameterStart ? Space::Parameter
            : address >= kLocalStart   ? Space::Local
                                       : Space::Shared;
  }
  BlockMemory &memory = *warp.memory;
  Region region = memory.parameters;
  const char *name = "parameter";
  if (space == Space::Shared) {
    region = memory.shared;
    name = "shared";
  } else if (space == Space::Local) {
    region = warp.local;
    region.data += lane * region.bytes;
    name = "local";
  } else if (space != Space::Parameter) {
    if (!memory.lastGlobal.holds(address, 1))
      memory.lastGlobal = memory.global.regionAt(address);
    region = memory.lastGlobal;
    name = "global";
  }
  auto fail = [&](Fault::Kind kind, const char *problem) {
    throw Fault(kind, "lane {} {} {} bytes of {} memory at {:#x}, which is {}", lane,
                access == Access::Load ? "loads" : "stores", bytes, name, address, problem);
  };
  if (!region.holds(address, bytes))
    fail(Fault::IllegalAddress, "out of bounds");
  if ((address & (bytes - 1)) != 0)
    fail(Fault::MisalignedAddress, "misaligned");
  if (space == Space::Parameter && access != Access::Load)
    fail(Fault::IllegalAddress, "read-only");
  if (space == Space::Shared && access != Access::Atomic)
    memory.sharedAccesses.note(address - kSharedStart, warp.index, access == Access::Store);
  return region.at(address);
}

void sample(const Instruction &instruction, Warp &warp, Mask mask, int bytes, Access access) {
  BlockMemory &memory = *warp.memory;
  if (std::exchange(memory.sampledBlocks[instruction.access], memory.block) == memory.block)
    return;
  uint64_t address =
      warp.read<uint64_t>(instruction.operands[0], std::countr_zero(mask)) + instruction.immediate;
  if (instruction.space == Space::Global ||
      (instruction.space == Space::Generic && !isInWindow(address)))
    memory.sample.push_back({address, bytes, access != Access::Load});
}

/// The common case, checked as a vector: all lanes lie within the allocation last used, or within
/// the parameters. Returns what to add to each lane's register to get a host address.
template <int bytes>
std::optional<uintptr_t> commonDisplacement(const Instruction &instruction, Warp &warp, Mask mask) {
  if (instruction.space == Space::Shared || instruction.space == Space::Local)
    return std::nullopt;
  const Region region =
      instruction.space == Space::Parameter ? warp.memory->parameters : warp.memory->lastGlobal;
  const uint64_t *bases = warp.values<uint64_t>(instruction.operands[0]);
  uint64_t shift = instruction.immediate - region.address, last = region.bytes - bytes;
  uint64_t offsets = 0, slacks = last;
  for (int lane = 0; lane < kLanes; ++lane) {
    uint64_t offset = (bases[lane] + shift) & -(uint64_t{mask} >> lane & 1);
    offsets |= offset;
    slacks |= last - offset;
  }
  if ((offsets | slacks) >> 63 != 0 || (offsets | region.address) % bytes != 0)
    return std::nullopt;
  return reinterpret_cast<uintptr_t>(region.data) + shift;
}

template <typename T, int count, Access access>
void transfer(const Instruction &instruction, Warp &warp, Mask mask) {
  constexpr int kBytes = sizeof(T) * count;
  sample(instruction, warp, mask, kBytes, access);
  std::array<T *, count> values;
  for (int i = 0; i < count; ++i)
    values[i] = warp.values<T>(instruction.operands[i + 1]);
  auto copy = [&](int lane, T *memory) {
    for (int i = 0; i < count; ++i)
      (access == Access::Load ? values[i][lane] : memory[i]) =
          access == Access::Load ? memory[i] : values[i][lane];
  };
  std::optional<uintptr_t> displacement = commonDisplacement<kBytes>(instruction, warp, mask);
  if (!displacement) {
    forLanes(mask, [&](int lane) {
      copy(lane, reinterpret_cast<T *>(locate(instruction, warp, lane, kBytes, access)));
    });
    return;
  }
  const uint64_t *bases = warp.values<uint64_t>(instruction.operands[0]);
  auto copyLane = [&](int lane) { copy(lane, std::bit_cast<T *>(bases[lane] + *displacement)); };
  if (mask == ~Mask{})
    for (int lane = 0; lane < kLanes; ++lane)
      copyLane(lane);
  else
    forLanes(mask, copyLane);
}

void emitAccess(Decoder &d, Handler handler, const Decoder::Address &address,
                std::array<Slot, 6> slots) {
  slots[0] = address.base;
  Instruction &instruction = d.emit(handler, slots);
  instruction.immediate = address.offset;
  instruction.space = address.space;
  instruction.access = d.newAccess();
}

/// One thread runs at a time, so orderings and scopes hold by themselves.
void takeOrdering(Decoder &d) {
  d.takeOneOf({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
  d.takeOneOf({"cta", "gpu", "sys", "gl"});
}

template <Access access>
void loadOrStore(Decoder &d) {
  constexpr bool kLoads = access == Access::Load;
  Space space = d.takeSpace();
  takeOrdering(d);
  if (kLoads && space == Space::Global)
    d.take("nc");
  kLoads ? d.takeOneOf({"ca", "cg", "cs", "lu", "cv"}) : d.takeOneOf({"wb", "cg", "cs", "wt"});
  int count = 1 << (1 + d.takeOneOf({"v2", "v4"}));
  Type type = d.takeType();
  const Operand &data = d.operands(2)[kLoads ? 0 : 1];
  std::span values = data.kind == Operand::List ? std::span(data.items) : std::span(&data, 1);
  d.check(std::ssize(values) == count && type.bytes > 0 && count * type.bytes <= 16);
  d.check(!type.isFloat() || (type.bytes >= 4 && !type.packed));

  Decoder::Address address = d.address(d.operands()[kLoads ? 1 : 0], space);
  d.check(kLoads || (address.space != Space::Parameter && address.space != Space::Constant));
  std::array<Slot, 6> slots{};
  for (int i = 0; i < count; ++i)
    slots[i + 1] = kLoads ? d.widenedTarget(values[i], type) : d.narrowedSource(values[i], type);
  Handler handler = withBits(type.bytes, [&]<typename T>(T) -> Handler {
    return count == 1   ? transfer<T, 1, access>
           : count == 2 ? transfer<T, 2, access>
                        : transfer<T, 4, access>;
  });
  emitAccess(d, handler, address, slots);
}

enum Update { kAdd, kMin, kMax, kExchange, kCompareAndSwap, kAnd, kOr, kXor };

template <typename T>
T updated(Update update, T old, T value, T replacement) {
  if constexpr (std::is_integral_v<T>)
    if (update >= kAnd)
      return update == kAnd ? old & value : update == kOr ? old | value : old ^ value;
  if (update == kMin || update == kMax)
    return update == kMin ? std::min(old, value) : std::max(old, value);
  if (update == kCompareAndSwap)
    return old == value ? replacement : old;
  return update == kAdd ? old + value : value;
}

/// Its operands are the address, the old value, two arguments and the Update.
template <typename T>
void updateAtomically(const Instruction &instruction, Warp &warp, Mask mask) {
  const auto &slots = instruction.operands;
  forLanes(mask, [&](int lane) {
    T &memory = *reinterpret_cast<T *>(locate(instruction, warp, lane, sizeof(T), Access::Atomic));
    T old = memory;
    memory = updated(static_cast<Update>(warp.read<int32_t>(slots[4], lane)), old,
                     warp.read<T>(slots[2], lane), warp.read<T>(slots[3], lane));
    warp.values<T>(slots[1])[lane] = old;
  });
}

template <bool returnsOld>
void atomic(Decoder &d) {
  Space space = d.takeSpace();
  takeOrdering(d);
  int update = d.takeOneOf({"add", "min", "max", "exch", "cas", "and", "or", "xor"});
  Type type = d.takeType();
  d.check(update >= 0 && type.bytes >= 4 && !type.packed && (!type.isFloat() || update == kAdd));
  d.check(space == Space::Generic || space == Space::Global || space == Space::Shared);
  const auto &operands = d.operands(2 + returnsOld + (update == kCompareAndSwap));
  Handler handler = type.bytes == 4 ? updateAtomically<float> : updateAtomically<double>;
  if (!type.isFloat())
    withInteger(d, type, [&]<typename T>(T) { handler = updateAtomically<T>; });
  emitAccess(d, handler, d.address(operands[returnsOld], space),
             {0, returnsOld ? d.target(operands[0], type) : d.temporary(type),
              d.source(operands[1 + returnsOld], type), d.source(operands.back(), type),
              d.literal(update, typeOf<int32_t>())});
}

void convertAddress(Decoder &d) {
  bool toSpace = d.take("to");
  Space space = d.takeSpace();
  d.check(space != Space::Generic && d.take("u64"));
  if (space == Space::Global || space == Space::Constant)
    d.map<uint64_t, uint64_t>(std::identity());
  else if (toSpace)
    d.map<uint64_t, uint64_t>([](uint64_t address) { return address - kGenericWindow; });
  else
    d.map<uint64_t, uint64_t>([](uint64_t address) { return address + kGenericWindow; });
}

void fence(Decoder &d) {
  takeOrdering(d);
  d.operands(0);
}

} // namespace

const Rules &memoryRules() {
  static const Rules kRules = {{"ld", loadOrStore<Access::Load>},
                               {"st", loadOrStore<Access::Store>},
                               {"atom", atomic<true>},
                               {"red", atomic<false>},
                               {"cvta", convertAddress},
                               {"fence", fence},
                               {"membar", fence}};
  return kRules;
}

} // namespace cudasim::ptx
