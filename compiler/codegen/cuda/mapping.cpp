// Memory is fast only if neighbouring threads touch neighbouring bytes. So threads lie along the
// *coalesced* loop, which is the one along which most bytes are contiguous, and each thread moves
// up to 16 bytes of it with one instruction. For the sums of the rows of 4,096 x 1,024 numbers in
// f32:
//
//     coalesced loop   the 1,024 columns, which are sequential
//     patch            4 columns, so a row has 256 patches
//     team             64 threads share a row, and each holds 4 patches in its registers
//     block            4 teams, so the grid has 1,024 blocks
//
// A team doubles until the share of each thread is at most 16 points, and further while the GPU
// would not be full. For sums of columns the coalesced loop is a parallel one, so neighbouring
// threads belong to different teams.
#include "compiler/codegen/cuda/mapping.h"

#include "mlir/IR/TypeUtilities.h"

#include <bit>

using namespace mlir;

namespace dtc::codegen::cuda {
namespace {

constexpr int64_t kBlock = 256;
/// With more threads than this, each could have too few registers.
constexpr int64_t kLargestTeam = 512;
/// A thread holds at most this many points, words of memory and ops' worth of code.
constexpr int64_t kMostPoints = 32, kMostWords = 96, kMostOps = 1536;
/// It takes this many points if it has the choice, and fewer while the GPU would not be full.
constexpr int64_t kUsualPoints = 16, kEnoughThreads = 1 << 16;
/// This many patches side by side fill a sector of the cache, or with vectors a line.
constexpr int64_t kRun = 8;
/// The instructions of a division or an exponential in f32.
constexpr int64_t kLongFunction = 16;
/// Half the threads of the largest multiprocessors, and the blocks that even the smallest can hold.
constexpr int64_t kHalfTheThreads = 1024, kMostBlocks = 16;

int64_t ceilDiv(int64_t x, int64_t y) { return (x + y - 1) / y; }
int64_t powerAbove(int64_t x) { return std::bit_ceil<uint64_t>(x); }
int64_t powerBelow(int64_t x) { return std::bit_floor<uint64_t>(std::max<int64_t>(x, 1)); }

/// 0 for a kernel.index.
int64_t elementBytes(kernel::Strided access) {
  for (Type type : access->getOperandTypes())
    if (auto buffer = dyn_cast<MemRefType>(type))
      return ceilDiv(buffer.getElementTypeBitWidth(), 8);
  return 0;
}

/// A number that divides the integer, whatever the data.
int64_t factorOf(Value integer) {
  if (auto constant = integer.getDefiningOp<kernel::ConstantOp>())
    return cast<IntegerAttr>(constant.getValue()).getInt() & (kWarp - 1);
  auto apply = integer.getDefiningOp<kernel::ApplyOp>();
  if (apply && apply.getFunction() == graph::Function::Add)
    return std::gcd(factorOf(apply.getOperand(0)), factorOf(apply.getOperand(1)));
  if (apply && apply.getFunction() == graph::Function::Mul)
    return factorOf(apply.getOperand(0)) * factorOf(apply.getOperand(1)) % kWarp;
  return 1;
}

/// The largest divisor of `most` that divides the position wherever the loop starts.
int64_t alignmentOf(kernel::Strided access, size_t loop, int64_t most) {
  int64_t alignment = std::gcd(most, access.getOffset());
  for (auto [other, stride] : llvm::enumerate(access.getStrides()))
    alignment = other == loop ? alignment : std::gcd(alignment, stride);
  return alignment;
}

/// How many points along the loop, up to `most` and from a multiple of that, agree on the mask.
int64_t steadyWidth(Value mask, size_t loop, int64_t most,
                    const DenseMap<Value, uint64_t> &varying) {
  using enum graph::Function;
  if (!mask || (varying.lookup(mask) >> loop & 1) == 0)
    return most;
  auto apply = mask.getDefiningOp<kernel::ApplyOp>();
  if (apply && apply.getFunction() == And)
    return steadyWidth(apply.getOperand(0), loop,
                       steadyWidth(apply.getOperand(1), loop, most, varying), varying);
  if (!apply || (apply.getFunction() != Lt && apply.getFunction() != Ge))
    return 1;
  auto index = apply.getOperand(0).getDefiningOp<kernel::IndexOp>();
  if (!index || index.getStrides()[loop] != 1 ||
      !apply.getOperand(1).getDefiningOp<kernel::ConstantOp>())
    return 1;
  return std::gcd(alignmentOf(index, loop, most), factorOf(apply.getOperand(1)));
}

/// Whether the access is to consecutive elements, all or none of them, along the loop.
bool isContiguous(kernel::Strided access, size_t loop, const DenseMap<Value, uint64_t> &varying) {
  auto varies = [&](Value value) { return value && (varying.lookup(value) >> loop & 1); };
  auto load = dyn_cast<kernel::LoadOp>(access.getOperation());
  return access.getStrides()[loop] == 1 &&
         !(load && (varies(load.getShift()) || varies(load.getMask())));
}

class Mapper {
public:
  Mapper(kernel::LoopsOp kernel, Mapping &mapping)
      : kernel(kernel), mapping(mapping), sizes(kernel.getSizes()),
        numParallel(kernel.getParallel().size()), varying(kernel.findVaryingLoops()),
        mostPoints(findMostPoints()) {
    mapping.widths.assign(sizes.size(), 1);
  }

  void run() {
    std::optional<size_t> coalesced =
        findCoalescedLoop(llvm::IsaPred<kernel::LoadOp, kernel::StoreOp>);
    if (auto scatters = kernel.getOps<kernel::ScatterOp>(); !scatters.empty())
      mapScatter(*scatters.begin());
    else if (auto sums = kernel.getOps<kernel::StoreSumOp>(); !sums.empty())
      mapSummedRows(*sums.begin());
    else if (numParallel == sizes.size())
      mapPoints();
    else if (coalesced && *coalesced < numParallel)
      mapColumns(*coalesced);
    else
      mapRows(coalesced.value_or(sizes.size() - 1));
    if (mapping.blocks == 0 && !kernel.isFlat())
      mapping.blocks =
          ceilDiv(mapping.parallel.patches(), mapping.parallel.threads * mapping.parallel.unrolled);
    mapping.isNarrow = !kernel.isFlat() && fitsIn32Bits();
    if (isLight())
      mapping.residentBlocks = std::min(kMostBlocks, kHalfTheThreads / mapping.threads());
  }

private:
  int64_t findMostPoints() {
    int64_t words = 1, ops = 1;
    for (Operation &op : *kernel.getBody()) {
      uint64_t loops = op.getNumResults() ? varying[op.getResult(0)] : ~uint64_t{0};
      if ((numParallel < sizes.size() ? loops >> numParallel : loops) == 0)
        continue;
      ops += costOf(op);
      if (auto access = dyn_cast<kernel::Strided>(op))
        words += ceilDiv(elementBytes(access), 4);
    }
    return powerBelow(std::min({kMostPoints, kMostWords / words, kMostOps / ops}));
  }

  /// Roughly, in instructions.
  static int64_t costOf(Operation &op) {
    using enum graph::Function;
    auto apply = dyn_cast<kernel::ApplyOp>(op);
    if (!apply)
      return 1;
    int64_t factor = apply.getType().isF64() ? 3 : 1;
    if (llvm::is_contained({Pow, Atan2, Sin, Cos, Philox}, apply.getFunction()))
      return 80 * factor;
    bool isLong = llvm::is_contained(
        {Div, Ratio, Quot, Rem, Exp, Expm1, Log, Log1p, Sqrt, Rsqrt, Tanh, Logistic, Erf},
        apply.getFunction());
    return isLong ? kLongFunction * factor : 1;
  }

  /// Each access votes for its innermost loop, with the bytes that it moves.
  std::optional<size_t> findCoalescedLoop(function_ref<bool(Operation *)> isCounted) {
    SmallVector<double> votes(sizes.size());
    for (auto access : kernel.getOps<kernel::Strided>()) {
      std::optional<size_t> innermost;
      auto bytes = static_cast<double>(elementBytes(access));
      uint64_t loops = access->getNumResults() ? varying[access->getResult(0)] : 0;
      for (auto [loop, stride] : llvm::enumerate(access.getStrides())) {
        if (stride != 0 || (loops >> loop & 1))
          bytes *= static_cast<double>(std::max<int64_t>(sizes[loop], 1));
        if (stride != 0 &&
            (!innermost || std::abs(stride) <= std::abs(access.getStrides()[*innermost])))
          innermost = loop;
      }
      if (innermost && isCounted(access))
        votes[*innermost] += bytes;
    }
    auto most = llvm::max_element(votes);
    if (most == votes.end() || *most == 0)
      return std::nullopt;
    return most - votes.begin();
  }

  /// 16 bytes at a time, unless an access along the loop could then not keep up.
  void widen(size_t loop, int64_t most) {
    int64_t width = std::gcd(std::min<int64_t>(most, 8), sizes[loop]), widest = 0;
    for (auto access : kernel.getOps<kernel::Strided>())
      if (elementBytes(access) > 0 && isContiguous(access, loop, varying)) {
        width = alignedWidth(access, loop, width, varying);
        widest = std::max(widest, elementBytes(access));
      }
    mapping.widths[loop] = widest == 0 ? 1 : std::min<int64_t>(width, widest <= 2 ? 8 : 4);
  }

  int64_t patchesAlong(size_t loop) const { return sizes[loop] / mapping.widths[loop]; }
  int64_t patchPoints() const { return graph::product(mapping.widths); }

  /// Adds a digit for each loop that has none yet: `coalesced`, and then from the innermost.
  void number(std::optional<size_t> coalesced) {
    SmallVector<size_t> loops = llvm::to_vector(llvm::reverse(llvm::seq(sizes.size())));
    std::ranges::stable_partition(loops, [&](size_t loop) { return loop == coalesced; });
    for (size_t loop : loops) {
      auto &digits = (loop < numParallel ? mapping.parallel : mapping.sequential).digits;
      if (llvm::none_of(digits, [&](Digit digit) { return digit.loop == loop; }))
        digits.push_back({loop, patchesAlong(loop), mapping.widths[loop]});
    }
  }

  /// Where loads and stores run along different loops, a warp takes a tile of both, and each thread
  /// transposes its patch in registers.
  void mapPoints() {
    std::optional<size_t> stored = findCoalescedLoop(llvm::IsaPred<kernel::StoreOp>);
    std::optional<size_t> loaded = findCoalescedLoop(llvm::IsaPred<kernel::LoadOp>);
    if (stored)
      widen(*stored, mostPoints);
    if (stored && loaded && stored != loaded) {
      widen(*loaded, mostPoints / patchPoints());
      auto &digits = mapping.parallel.digits;
      for (size_t loop : {*stored, *loaded})
        digits.push_back({loop, std::min(kRun, patchesAlong(loop)), mapping.widths[loop]});
      for (Digit tile : {digits[0], digits[1]})
        digits.push_back(
            {tile.loop, ceilDiv(patchesAlong(tile.loop), tile.size), tile.size * tile.step});
    }
    number(stored);
    int64_t patches = kernel.isFlat() ? kEnoughThreads : mapping.parallel.patches();
    mapping.parallel.threads = std::min(kBlock, powerAbove(patches));
    if (patchPoints() == 1 && patches >= kEnoughThreads)
      mapping.parallel.unrolled = std::min<int64_t>(mostPoints, 4);
  }

  /// Grows the team until a thread's share fits in its registers and the GPU is full.
  void formTeams(int64_t least, int64_t most, int64_t wantedPoints) {
    int64_t steps = mapping.sequential.patches(), items = mapping.parallel.patches();
    int64_t &team = mapping.sequential.threads = least;
    auto share = [&] { return ceilDiv(steps, team); };
    while (team < most && share() > 1 &&
           (share() * patchPoints() > wantedPoints ||
            (items * team < kEnoughThreads && share() * patchPoints() > 4)))
      team *= 2;
    int64_t held =
        share() * patchPoints() <= mostPoints ? mostPoints : std::min(mostPoints, kUsualPoints);
    mapping.sequential.unrolled = ceilDiv(share(), ceilDiv(share(), held / patchPoints()));
  }

  void mapRows(size_t coalesced) {
    widen(coalesced, mostPoints);
    number(coalesced);
    mapping.isTeamAdjacent = true;
    int64_t least = numParallel == 0 ? kWarp : std::min(kRun, powerBelow(patchesAlong(coalesced)));
    formTeams(least, kLargestTeam, std::min(mostPoints, kUsualPoints));
    int64_t team = mapping.sequential.threads;
    mapping.parallel.threads =
        std::max({int64_t{1}, kWarp / team,
                  std::min(kBlock / team, powerAbove(mapping.parallel.patches()))});
  }

  void mapSummedRows(kernel::StoreSumOp sum) {
    mapRows(sizes.size() - 1);
    Numbering &parallel = mapping.parallel, &summed = mapping.summed;
    for (Digit digit : std::exchange(parallel.digits, {}))
      (sum.getStrides()[digit.loop] == 0 ? summed : parallel).digits.push_back(digit);
    summed.threads = std::exchange(parallel.threads, 1);
  }

  void mapColumns(size_t coalesced) {
    widen(coalesced, mostPoints);
    number(coalesced);
    int64_t items = powerAbove(mapping.parallel.patches());
    bool storesPoints = llvm::any_of(kernel.getOps<kernel::StoreOp>(),
                                     [](auto store) { return store.getStrides().back() != 0; });
    formTeams(1, kBlock / std::min(kRun, items), storesPoints ? mostPoints : 16 * kUsualPoints);
    int64_t team = mapping.sequential.threads;
    mapping.parallel.threads = std::max(kWarp / team, std::min(kBlock / team, items));
  }

  void mapScatter(kernel::ScatterOp scatter) {
    size_t last = numParallel - 1;
    mapping.hasColumns = numParallel > 0 && (varying[scatter.getRow()] >> last & 1) == 0;
    if (mapping.hasColumns) {
      widen(last, mostPoints);
      mapping.parallel.digits.push_back(
          {last, ceilDiv(patchesAlong(last), kWarp) * kWarp, mapping.widths[last]});
    }
    number(std::nullopt);
    int64_t threads = mapping.parallel.patches() * (mapping.hasColumns ? 1 : kWarp);
    int64_t rows = ceilDiv(scatter.getRows(), mapping.hasColumns ? 1 : kWarp);
    // Every slab costs one more reading of all the indices.
    mapping.slabs = powerBelow(std::min(
        {rows, 4 * kEnoughThreads / threads, (rows + mapping.sequential.patches()) / kRun}));
    threads *= mapping.slabs;
    mapping.parallel.threads = std::min(kBlock, powerAbove(threads));
    mapping.blocks = ceilDiv(threads, mapping.parallel.threads);
  }

  /// Whether 64 registers are safely enough, with which half of a GPU's threads can run at once.
  /// Left to itself, the assembler would take more for a kernel such as AdamW's.
  bool isLight() {
    constexpr int64_t kMostHeldWords = 40, kWordsOfAnAddress = 2;
    // Other reductions also hold many positions, which the count below would miss.
    if (numParallel < sizes.size() && (!mapping.isTeamAdjacent || numParallel + 1 < sizes.size()))
      return false;
    const int64_t held = patchPoints() * mapping.parallel.unrolled * mapping.sequential.unrolled;
    const uint64_t heldLoops = ~uint64_t{0} << (numParallel < sizes.size() ? numParallel : 0);
    int64_t words = 0;
    for (Operation &op : *kernel.getBody()) {
      if (isa<kernel::StoreSumOp>(op) || costOf(op) > kLongFunction)
        return false;
      auto access = dyn_cast<kernel::Strided>(op);
      auto load = dyn_cast<kernel::LoadOp>(op);
      if (access && elementBytes(access) > 0 && (!load || varying[load] != 0))
        words += kWordsOfAnAddress;
      if (load && (varying[load] & heldLoops) != 0)
        words += held * ceilDiv(elementBytes(load), 4);
      if (isa<kernel::ReduceOp>(op))
        words += 2 * graph::product(ArrayRef(mapping.widths).take_front(numParallel));
    }
    return words <= kMostHeldWords;
  }

  bool fitsIn32Bits() {
    // Threads without work count on past the last patch, by less than this.
    constexpr double kSpare = 1 << 20, kLimit = 0x1p31 - kSpare;
    auto real = [](int64_t x) { return std::abs(static_cast<double>(x)); };
    for (auto access : kernel.getOps<kernel::Strided>()) {
      double reach = real(access.getOffset());
      for (auto [stride, size] : llvm::zip_equal(access.getStrides(), sizes))
        reach += real(stride) * real(size);
      if (auto scatter = dyn_cast<kernel::ScatterOp>(access.getOperation()))
        reach += real(scatter.getRows()) * real(scatter.getRowStride());
      if (reach > kLimit)
        return false;
    }
    return real(mapping.blocks) * real(mapping.parallel.threads * mapping.parallel.unrolled) <
               kLimit &&
           real(graph::product(kernel.getSequential())) < kLimit;
  }

  kernel::LoopsOp kernel;
  Mapping &mapping;
  graph::Dims sizes;
  size_t numParallel;
  DenseMap<Value, uint64_t> varying;
  int64_t mostPoints;
};

} // namespace

int64_t Numbering::patches() const {
  return llvm::product_of(llvm::map_range(digits, [](Digit digit) { return digit.size; }),
                          int64_t{1});
}

Mapping::Mapping(kernel::LoopsOp kernel) { Mapper(kernel, *this).run(); }

int64_t Mapping::rounds() const {
  return ceilDiv(sequential.patches(), sequential.threads * sequential.unrolled);
}

int64_t alignedWidth(kernel::Strided access, size_t loop, int64_t most,
                     const DenseMap<Value, uint64_t> &varying) {
  if (access.getStrides()[loop] != 1)
    return 1;
  int64_t width = alignmentOf(access, loop, most);
  if (auto load = dyn_cast<kernel::LoadOp>(access.getOperation())) {
    if (Value shift = load.getShift())
      width = varying.lookup(shift) >> loop & 1 ? 1 : std::gcd(width, factorOf(shift));
    return steadyWidth(load.getMask(), loop, width, varying);
  }
  if (auto scatter = dyn_cast<kernel::ScatterOp>(access.getOperation()))
    return std::gcd(width, scatter.getRowStride());
  return width;
}

} // namespace dtc::codegen::cuda
