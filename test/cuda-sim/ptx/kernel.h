// A decoded kernel, and how to run it.
#pragma once

#include "test/cuda-sim/ptx/syntax.h"

#include <map>
#include <span>

namespace cudasim::ptx {

constexpr int kLanes = 32;
/// One bit for each lane of a warp.
using Mask = uint32_t;
/// Where a register lies in a warp's register file: 32 values side by side, or a predicate's Mask.
using Slot = uint32_t;

struct Instruction;
struct Warp;
using Handler = void (*)(const Instruction &, Warp &, Mask);

enum class Flow : uint8_t {
  Next,
  /// To instruction number `immediate`.
  Branch,
  /// Through the kernel's jump table number `immediate`.
  IndexedBranch,
  Exit,
  /// Waits for the block.
  Barrier,
  /// Waits for the lanes that the last operand names, then runs.
  Converge,
};

struct Instruction {
  Handler run = nullptr;
  /// Slot 0 holds a true predicate.
  Slot guard = 0;
  Mask guardFlip = 0;
  std::array<Slot, 6> operands{};
  int64_t immediate = 0;
  int line = 0;
  /// Of a load or store: its number among the kernel's.
  int access = 0;
  /// The bits to set in the processor's MXCSR meanwhile, for rounding and flushing to zero.
  uint16_t floatMode = 0;
  Flow flow = Flow::Next;
  Space space = Space::Generic;
};

/// A register such as %tid.x.
struct SpecialRegister {
  enum Kind { Thread, BlockSize, Block, GridSize, Lane };
  Kind kind;
  int axis;
  Slot slot;
};

struct Parameter {
  int64_t offset, bytes;
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  int64_t parameterBytes = 0, localBytes = 0;
  /// Dynamic shared memory follows it.
  int64_t sharedBytes = 0;
  std::optional<Dimensions> maxThreads, requiredThreads;
  bool hasBarrier = false;
  int accessCount = 0;
  std::vector<Instruction> code;
  std::vector<std::vector<int64_t>> jumpTables;
  std::vector<SpecialRegister> specialRegisters;
  /// A fresh register file: literals in their slots, and NaN elsewhere.
  std::vector<std::byte> registers;
};

/// `addresses` tells where the module's global and constant variables lie.
Kernel decode(const Module &module, const Function &entry,
              const std::map<std::string, uint64_t> &addresses);

/// A range of simulated addresses, and where the host keeps it.
struct Region {
  bool holds(uint64_t start, uint64_t length) const {
    return length <= bytes && start - address <= bytes - length;
  }
  std::byte *at(uint64_t start) const { return data + (start - address); }

  uint64_t address = 0, bytes = 0;
  std::byte *data = nullptr;
};

class GlobalMemory {
public:
  /// The allocation that holds the address, or an empty region.
  virtual Region regionAt(uint64_t address) const = 0;

protected:
  ~GlobalMemory() = default;
};

struct Launch {
  Dimensions grid, block;
  int64_t dynamicSharedBytes = 0;
  std::vector<std::byte> parameters;
};

struct GlobalAccess {
  uint64_t address;
  int bytes;
  bool writes;
};

/// Runs blocks and warps in an order that `seed` picks, and returns a sample of each block's
/// accesses to global memory. Throws Fault.
std::vector<GlobalAccess> run(const Kernel &kernel, Launch &launch, const GlobalMemory &memory,
                              uint64_t seed);

} // namespace cudasim::ptx
