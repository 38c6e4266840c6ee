// The state that instructions work on, and the loops over a warp's lanes.
#pragma once

#include "test/cuda-sim/ptx/kernel.h"

#include <bit>
#include <cstring>

namespace cudasim::ptx {

/// The first address of each small space. They differ, so that one is not taken for another.
constexpr uint64_t kSharedStart = 0x400, kLocalStart = 0x100'0000, kParameterStart = 0x200'0000;
/// Added to an address of those spaces, it gives the generic address.
constexpr uint64_t kGenericWindow = uint64_t{0xA5} << 56;

/// Finds accesses to shared memory by two warps, one of them writing, with no barrier between.
class SharedAccesses {
public:
  void reset(size_t bytes) { history.assign(bytes, {}); }
  void passBarrier() { ++epoch; }
  /// The first byte stands for the whole access.
  void note(uint64_t offset, int warp, bool writes);

private:
  static constexpr int16_t kNobody = -1, kSeveral = -2;
  struct Users {
    uint32_t epoch = 0;
    int16_t writer = kNobody, reader = kNobody;
  };
  std::vector<Users> history;
  uint32_t epoch = 1;
};

/// What the warps of a block have in common.
struct BlockMemory {
  const GlobalMemory &global;
  Region lastGlobal, shared, parameters;
  SharedAccesses sharedAccesses;
  /// An access by each instruction in each block, and the block that last gave one, from 1.
  std::vector<GlobalAccess> sample;
  std::vector<uint64_t> sampledBlocks;
  uint64_t block = 0;
};

struct Warp {
  template <typename T>
  T *values(Slot slot) const {
    return reinterpret_cast<T *>(registers + slot);
  }
  Mask &predicate(Slot slot) const { return *values<Mask>(slot); }

  template <typename T>
  T read(Slot slot, int lane) const {
    if constexpr (std::is_same_v<T, bool>)
      return (predicate(slot) >> lane & 1) != 0;
    else
      return values<T>(slot)[lane];
  }

  void writePredicate(Slot slot, Mask mask, Mask value) const {
    predicate(slot) = (predicate(slot) & ~mask) | (value & mask);
  }

  template <typename T>
  void write(Slot slot, Mask mask, const std::array<T, kLanes> &result) const {
    T *target = values<T>(slot);
    // Nobody can see the registers of a lane that has exited.
    if (mask == alive) {
      std::memcpy(target, result.data(), sizeof result);
      return;
    }
    std::array<T, kLanes> blend;
    for (int lane = 0; lane < kLanes; ++lane) {
      T kept = target[lane], fresh = result[lane];
      blend[lane] = (mask >> lane & 1) != 0 ? fresh : kept;
    }
    std::memcpy(target, blend.data(), sizeof blend);
  }

  std::byte *registers = nullptr;
  BlockMemory *memory = nullptr;
  /// Lane 0's; those of the other lanes follow it.
  Region local;
  Mask alive = 0;
  int index = 0;
};

template <typename Visit>
void forLanes(Mask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1)
    visit(std::countr_zero(mask));
}

/// Whether a function is cheap and harmless enough to compute in idle lanes too, as a vector.
enum class Cost { Cheap, Dear };

/// Sets operand 0 to Function of the operands after it.
template <Cost cost, typename Function, typename Result, typename... Arguments>
void mapLanes(const Instruction &instruction, Warp &state, Mask mask) {
  const Warp warp = state; // Copies that no store can alias.
  const auto slots = instruction.operands;
  auto compute = [&]<size_t... I>(int lane, std::index_sequence<I...>) {
    return static_cast<Result>(Function{}(warp.read<Arguments>(slots[I + 1], lane)...));
  };
  constexpr std::index_sequence_for<Arguments...> kIndices;
  if constexpr (std::is_same_v<Result, bool>) {
    Mask result = 0;
    for (int lane = 0; lane < kLanes; ++lane)
      result |= static_cast<Mask>(compute(lane, kIndices)) << lane;
    warp.writePredicate(slots[0], mask, result);
  } else if constexpr (cost == Cost::Dear) {
    forLanes(mask,
             [&](int lane) { warp.values<Result>(slots[0])[lane] = compute(lane, kIndices); });
  } else {
    std::array<Result, kLanes> result;
    for (int lane = 0; lane < kLanes; ++lane)
      result[lane] = compute(lane, kIndices);
    warp.write(slots[0], mask, result);
  }
}

} // namespace cudasim::ptx
