// Runs a kernel one block at a time, and a block one warp at a time from barrier to barrier.
//
// The lanes of a warp that have diverged form paths. The path that is earliest in the code runs
// until it catches up with another, and then the two merge.
#include "test/cuda-sim/device/errors.h"
#include "test/cuda-sim/ptx/warp.h"

#include <algorithm>
#include <numeric>
#include <xmmintrin.h>

namespace cudasim::ptx {
namespace {

constexpr int64_t kFinished = -1;
constexpr std::byte kPoison{0xFF};

class WarpRunner {
public:
  WarpRunner(const Kernel &kernel, BlockMemory &memory)
      : kernel(kernel), storage(kernel.registers.size() / sizeof(CacheLine) + 1),
        locals(kernel.localBytes * kLanes) {
    warp.registers = storage.front().bytes.data();
    warp.memory = &memory;
    warp.local = {kLocalStart, static_cast<uint64_t>(kernel.localBytes), locals.data()};
    std::ranges::copy(kernel.registers, warp.registers);
  }

  void start(const Launch &launch, const Dimensions &block, int index) {
    uint32_t first = index * kLanes, threads = launch.block[0] * launch.block[1] * launch.block[2];
    present = threads - first >= kLanes ? ~Mask{} : (1U << (threads - first)) - 1;
    warp.alive = present;
    warp.index = index;
    blockIndex = block;
    paths = {{0, present}};
    std::ranges::fill(locals, kPoison);
    for (const SpecialRegister &special : kernel.specialRegisters) {
      std::span values(warp.values<uint32_t>(special.slot), kLanes);
      if (special.kind == SpecialRegister::Lane) {
        std::iota(values.begin(), values.end(), 0);
      } else if (special.kind != SpecialRegister::Thread) {
        std::ranges::fill(values, (special.kind == SpecialRegister::Block ? block
                                   : special.kind == SpecialRegister::BlockSize
                                       ? launch.block
                                       : launch.grid)[special.axis]);
      } else {
        std::iota(values.begin(), values.end(), first);
        if (special.axis == 0 && threads == launch.block[0])
          continue;
        for (uint32_t &value : values) {
          for (int axis = 0; axis < special.axis; ++axis)
            value /= launch.block[axis];
          value %= launch.block[special.axis];
        }
      }
    }
  }

  /// Returns the number of the barrier that the warp has reached, or kFinished.
  int64_t runToBarrier() {
    try {
      while (!paths.empty()) {
        auto next = std::ranges::find(paths, false, &Path::waits);
        if (next == paths.end()) {
          current = &kernel.code[paths.front().position];
          throw Fault(Fault::IllegalInstruction,
                      "only lanes {:#010x} reach a {} that names others too", paths.front().lanes,
                      current->flow == Flow::Barrier ? "barrier" : "shuffle or vote");
        }
        Path path = *next;
        next = paths.erase(next);
        if (follow(path, next == paths.end() ? std::ssize(kernel.code) : next->position))
          return current->immediate;
      }
      return kFinished;
    } catch (const Fault &fault) {
      throw Fault(fault.kind, "kernel {}, line {}, block ({}), warp {}: {}", kernel.name,
                  current->line, fmt::join(blockIndex, ", "), warp.index, fault.what());
    }
  }

private:
  struct alignas(64) CacheLine {
    std::array<std::byte, 64> bytes;
  };
  struct Path {
    int64_t position;
    Mask lanes;
    /// For other lanes to arrive.
    bool waits = false;
  };

  void add(Path path) {
    if (path.lanes == 0)
      return;
    auto place = std::ranges::lower_bound(paths, path.position, {}, &Path::position);
    if (place != paths.end() && place->position == path.position)
      *place = {path.position, place->lanes | path.lanes};
    else
      paths.insert(place, path);
  }

  void execute(const Instruction &instruction, Mask mask) {
    if (instruction.floatMode == 0) {
      instruction.run(instruction, warp, mask);
      return;
    }
    _mm_setcsr(_MM_MASK_MASK | instruction.floatMode);
    instruction.run(instruction, warp, mask);
    _mm_setcsr(_MM_MASK_MASK);
  }

  Mask namedLanes(const Instruction &instruction, Mask mask) const {
    const Mask *members = warp.values<Mask>(instruction.operands.back());
    Mask named = 0, namingThemselves = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      named |= members[lane] & -(mask >> lane & 1);
      namingThemselves |= members[lane] & 1U << lane;
    }
    if ((mask & ~namingThemselves) != 0)
      throw Fault(Fault::IllegalInstruction, "a lane is not in its own member mask");
    return named & present;
  }

  void branchByIndex(const Instruction &instruction, Mask mask) {
    const std::vector<int64_t> &table = kernel.jumpTables[instruction.immediate];
    forLanes(mask, [&](int lane) {
      auto index = warp.read<uint32_t>(instruction.operands[0], lane);
      if (index >= table.size())
        throw Fault(Fault::IllegalInstruction, "index {} is outside the jump table", index);
      add({table[index], 1U << lane});
    });
  }

  /// Runs a path until it splits, waits or reaches `limit`. Returns whether it passed a barrier.
  bool follow(Path path, int64_t limit) {
    const Instruction *code = kernel.code.data();
    for (int64_t &position = path.position; position < limit; ++position) {
      const Instruction &instruction = code[position];
      Mask mask = path.lanes & (warp.predicate(instruction.guard) ^ instruction.guardFlip);
      if (mask == 0)
        continue;
      current = &instruction;
      if (instruction.flow == Flow::Next) [[likely]] {
        execute(instruction, mask);
        continue;
      }
      switch (instruction.flow) {
      case Flow::Branch:
        if (mask == path.lanes && paths.empty()) {
          position = instruction.immediate - 1;
          continue;
        }
        add({instruction.immediate, mask});
        break;
      case Flow::IndexedBranch:
        branchByIndex(instruction, mask);
        break;
      case Flow::Exit:
        warp.alive &= ~mask;
        break;
      default:
        bool isBarrier = instruction.flow == Flow::Barrier;
        if (((isBarrier ? present : namedLanes(instruction, mask)) & ~mask) != 0) {
          add({position, path.lanes, true});
          return false;
        }
        if (isBarrier) {
          add({position + 1, mask});
          return true;
        }
        execute(instruction, mask);
        continue;
      }
      add({position + 1, path.lanes & ~mask});
      return false;
    }
    add(path);
    return false;
  }

  const Kernel &kernel;
  std::vector<CacheLine> storage;
  std::vector<std::byte> locals;
  Warp warp;
  /// The lanes that the block has, exited or not.
  Mask present = 0;
  Dimensions blockIndex{};
  /// In the order of their positions.
  std::vector<Path> paths;
  const Instruction *current = nullptr;
};

/// Visits 0 to count - 1 from a seeded start, in a seeded direction.
template <typename Visit>
void inSeededOrder(uint64_t count, uint64_t seed, Visit visit) {
  uint64_t index = (seed >> 1) % count, step = (seed & 1) != 0 ? 1 : count - 1;
  for (uint64_t i = 0; i < count; ++i) {
    visit(index);
    index += index + step >= count ? step - count : step;
  }
}

void runTogether(std::vector<WarpRunner> &warps, const Kernel &kernel, BlockMemory &memory,
                 uint64_t seed) {
  for (std::optional<int64_t> stop; stop != kFinished; memory.sharedAccesses.passBarrier()) {
    stop.reset();
    inSeededOrder(warps.size(), seed, [&](uint64_t index) {
      int64_t reached = warps[index].runToBarrier();
      if (stop.value_or(reached) != reached)
        throw Fault(Fault::IllegalInstruction,
                    "kernel {}: not all warps of a block reach barrier {}", kernel.name,
                    std::max(*stop, reached));
      stop = reached;
    });
  }
}

} // namespace

std::vector<GlobalAccess> run(const Kernel &kernel, Launch &launch, const GlobalMemory &global,
                              uint64_t seed) {
  std::vector<std::byte> shared(kernel.sharedBytes + launch.dynamicSharedBytes);
  BlockMemory memory{
      .global = global,
      .shared = {kSharedStart, shared.size(), shared.data()},
      .parameters = {kParameterStart, launch.parameters.size(), launch.parameters.data()}};
  memory.sharedAccesses.reset(shared.size());
  memory.sampledBlocks.resize(kernel.accessCount);
  uint32_t warpCount = (launch.block[0] * launch.block[1] * launch.block[2] + kLanes - 1) / kLanes;
  // Without barriers each warp runs to its end, so one register file serves them all.
  std::vector<WarpRunner> warps;
  warps.reserve(warpCount);
  while (warps.size() < (kernel.hasBarrier ? warpCount : 1))
    warps.emplace_back(kernel, memory);

  uint64_t width = launch.grid[0], height = launch.grid[1];
  inSeededOrder(width * height * launch.grid[2], seed, [&](uint64_t number) {
    Dimensions block{static_cast<uint32_t>(number % width),
                     static_cast<uint32_t>(number / width % height),
                     static_cast<uint32_t>(number / width / height)};
    std::ranges::fill(shared, kPoison);
    ++memory.block;
    memory.sharedAccesses.passBarrier();
    inSeededOrder(warpCount, seed >> 32, [&](uint64_t index) {
      WarpRunner &warp = warps[kernel.hasBarrier ? index : 0];
      warp.start(launch, block, static_cast<int>(index));
      if (!kernel.hasBarrier)
        warp.runToBarrier();
    });
    if (kernel.hasBarrier)
      runTogether(warps, kernel, memory, seed >> 32);
  });
  return std::move(memory.sample);
}

} // namespace cudasim::ptx
