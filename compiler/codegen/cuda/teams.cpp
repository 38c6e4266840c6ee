// A reduction goes from a thread's registers through shuffles to shared memory, always in one
// order, and leaves the total with every thread of the team.
#include "compiler/codegen/cuda/teams.h"

#include "compiler/codegen/common/elements.h"
#include "compiler/codegen/cuda/threads.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace dtc::codegen::cuda {
namespace {

/// Shared memory, which is handed out in order, and again from its start when it runs out.
class Scratch {
public:
  explicit Scratch(Builder &b) : b(b) {}

  Value take(int64_t bytes) {
    constexpr int64_t kMostBytes = 16 << 10, kAlignment = 16;
    if (used + bytes > kMostBytes) {
      barrier(b);
      used = 0;
    }
    int64_t start = used;
    used += static_cast<int64_t>(llvm::alignTo(bytes, kAlignment));
    size = std::max(size, used);
    auto type = LLVM::LLVMArrayType::get(b.getI8Type(), size);
    if (!memory) {
      auto function = b.getBlock()->getParent()->getParentOfType<LLVM::LLVMFuncOp>();
      Builder before(b.getLoc(), function);
      memory = LLVM::GlobalOp::create(before, type, /*isConstant=*/false, LLVM::Linkage::Internal,
                                      (function.getName() + "_shared").str(), Attribute(),
                                      kAlignment, kSharedMemory);
    }
    memory.setGlobalType(type);
    Value base = LLVM::AddressOfOp::create(b, memory);
    return LLVM::GEPOp::create(b, base.getType(), b.getI8Type(), base,
                               LLVM::GEPArg(static_cast<int32_t>(start)));
  }

private:
  Builder &b;
  LLVM::GlobalOp memory;
  int64_t used = 0, size = 0;
};

class Teams {
public:
  Teams(kernel::LoopsOp kernel, const Mapping &mapping, Points &points, Builder &b)
      : kernel(kernel), mapping(mapping), points(points), b(b), passes(kernel), scratch(b),
        thread(convert(threadIndex(b), points.index(0).elementType())),
        teamSize(mapping.sequential.threads),
        spacing(mapping.isTeamAdjacent ? 1 : mapping.parallel.threads),
        member(digitOf(thread, spacing, teamSize)) {}

  void run(Lanes block, Lanes extent) {
    const Numbering &parallel = mapping.parallel;
    int64_t perBlock = parallel.threads * parallel.unrolled;
    Lanes first =
        block * perBlock + digitOf(thread, mapping.isTeamAdjacent ? teamSize : 1, parallel.threads);
    if (kernel.isFlat())
      return runFlat(first, extent);
    SmallVector<Point> items;
    for (int64_t start = 0; start < perBlock; start += parallel.threads)
      items.push_back(points.enter(points.origin(), parallel, first + start,
                                   (mapping.blocks - 1) * perBlock + start + parallel.threads));
    runItems(items);
  }

private:
  static Lanes digitOf(Lanes number, int64_t unit, int64_t base) {
    return (number >> llvm::Log2_64(unit)) & (base - 1);
  }

  SmallVector<Point> pointsOf(ArrayRef<Point> patches) const {
    SmallVector<Point> all;
    for (const Point &patch : patches)
      all.append(points.patchAt(patch));
    return all;
  }

  void runFlat(Lanes number, Lanes extent) {
    int64_t width = mapping.widths.front();
    SmallVector<Point> items;
    if (width == 1) {
      for (int64_t i = 0; i < mapping.parallel.unrolled; ++i) {
        Lanes first = number + i * mapping.parallel.threads;
        items.push_back({{first, first < extent}});
      }
      return runItems(items);
    }
    Lanes first = number * width, isWhole = first + width <= extent;
    points.runIf(isWhole, [&] { runItems(Point{{first}}); });
    points.widths = {1};
    points.repeat(select(isWhole, extent, first), extent, 1, {},
                  [&](Lanes place, const Carried &none) { return runItems(Point{{place}}), none; });
  }

  void runItems(ArrayRef<Point> items) {
    points.prefetch(pointsOf(items));
    for (const Point &item : items) {
      SmallVector<Point> held;
      if (mapping.rounds() == 1)
        held = patchesOfRound(item, points.index(0));
      for (auto [number, pass] : llvm::enumerate(passes.inOrder)) {
        if (held.empty())
          points.hoist(passes, number, points.patchAt(item));
        runPass(pass, item, held);
      }
    }
    if (teamSize > 1 && mayOverwriteWhatTheTeamReads())
      barrier(b);
    points.store(passes.finalStores, items, teamSize > 1 ? member == 0 : Lanes());
  }

  bool mayOverwriteWhatTheTeamReads() {
    auto inputs = static_cast<unsigned>(kernel.getInputs());
    return llvm::any_of(passes.finalStores, [&](kernel::StoreOp store) {
      unsigned output = cast<BlockArgument>(store.getBuffer()).getArgNumber() - inputs;
      return llvm::any_of(llvm::seq(inputs),
                          [&](unsigned input) { return kernel.mayOverwrite(output, input); });
    });
  }

  SmallVector<Point> patchesOfRound(const Point &item, Lanes round) {
    int64_t perRound = teamSize * mapping.sequential.unrolled;
    Lanes first = round * perRound + member;
    SmallVector<Point> patches;
    for (int64_t start = 0; start < perRound; start += teamSize)
      patches.push_back(points.enter(item, mapping.sequential, first + start,
                                     (mapping.rounds() - 1) * perRound + start + teamSize));
    return patches;
  }

  void runPass(const Passes::Pass &pass, const Point &item, ArrayRef<Point> held) {
    SmallVector<Point> results = points.patchAt(item);
    SmallVector<Lanes> identities;
    Carried totals;
    for (kernel::ReduceOp reduce : pass.reductions)
      totals.append(results.size(),
                    identities.emplace_back(identityOf(reduce, mapping.rounds(), b)));

    auto runRound = [&](ArrayRef<Point> patches, Carried sofar) {
      points.prefetch(pointsOf(patches));
      Value *total = sofar.begin();
      for (auto [reduce, identity] : llvm::zip_equal(pass.reductions, identities))
        for (const Point &result : results) {
          Lanes part = convert(combineHeld(reduce, result, patches), identity.elementType());
          *total = held.empty() ? combine(reduce, {b, *total}, part) : part;
          ++total;
        }
      points.store(pass.stores, patches);
      return sofar;
    };
    totals = !held.empty()
                 ? runRound(held, totals)
                 : points.repeat(points.index(0), points.index(mapping.rounds()), 1, totals,
                                 [&](Lanes round, Carried sofar) {
                                   return runRound(patchesOfRound(item, round), std::move(sofar));
                                 });

    for (auto [i, op] : llvm::enumerate(pass.reductions)) {
      Value reduced = op->getResult(0);
      auto parts = llvm::map_to_vector(ArrayRef(totals).slice(i * results.size(), results.size()),
                                       [&](Value total) { return Lanes(b, total); });
      combineOverTeam(op, parts);
      for (auto [result, total] : llvm::zip_equal(results, parts))
        points.set(reduced, result, roundTo(reduced.getType(), total, points.instructions));
    }
  }

  static Lanes combineAll(kernel::ReduceOp reduce, ArrayRef<Lanes> terms) {
    if (terms.size() == 1)
      return terms.front();
    Lanes first = combineAll(reduce, terms.take_front(terms.size() / 2));
    return combine(reduce, first, combineAll(reduce, terms.drop_front(terms.size() / 2)));
  }

  /// Over those points of the patches that belong to the work item at `result`.
  Lanes combineHeld(kernel::ReduceOp reduce, const Point &result, ArrayRef<Point> patches) {
    size_t numParallel = kernel.getParallel().size();
    SmallVector<Lanes> parts;
    for (const Point &patch : patches) {
      SmallVector<Lanes> terms;
      for (const Point &point : points.patchAt(patch))
        if (llvm::all_of(llvm::seq(numParallel),
                         [&](size_t loop) { return point[loop].offset == result[loop].offset; }))
          terms.push_back(points.get(reduce.getInput(), point));
      Lanes part = combineAll(reduce, terms);
      Lanes isInside = Points::isInside(patch, ~uint64_t{0} << numParallel);
      parts.push_back(isInside ? select(isInside, part, identityOf(reduce, 1, b)) : part);
    }
    return combineAll(reduce, parts);
  }

  void combineOverTeam(kernel::ReduceOp reduce, MutableArrayRef<Lanes> totals) {
    int64_t span = spacing * teamSize;
    for (int64_t bit = spacing; bit < std::min(span, kWarp); bit *= 2)
      for (Lanes &total : totals)
        total = combine(reduce, total, exchange(total, bit));
    // The threads whose numbers differ by less than this now agree, if they are of one team.
    int64_t agreeing = std::max(spacing, kWarp);
    if (span <= agreeing)
      return;

    Type type = totals.front().elementType(), stored = memoryTypeOf(type);
    int64_t slots = mapping.threads() / agreeing * spacing;
    Value memory = scratch.take(std::ssize(totals) * slots * stored.getIntOrFloatBitWidth() / 8);
    auto slotOf = [&](Lanes owner) {
      return (owner >> llvm::Log2_64(agreeing)) * spacing + (owner & (spacing - 1));
    };
    auto addressOf = [&](size_t total, Lanes slot) -> Value {
      return LLVM::GEPOp::create(b, memory.getType(), stored, memory,
                                 (slot + static_cast<int64_t>(total) * slots).value());
    };
    points.runIf((thread & (agreeing - spacing)) == 0, [&] {
      for (auto [i, total] : llvm::enumerate(totals))
        LLVM::StoreOp::create(b, encode(total, type, points.instructions),
                              addressOf(i, slotOf(thread)));
    });
    barrier(b);
    Lanes firstSlot = slotOf(thread - member * spacing);
    for (auto [i, total] : llvm::enumerate(totals)) {
      SmallVector<Lanes> parts;
      for (int64_t part = 0; part < span / agreeing; ++part) {
        Value loaded = LLVM::LoadOp::create(b, stored, addressOf(i, firstSlot + part * spacing));
        parts.push_back(decode({b, loaded}, type, points.instructions));
      }
      total = combineAll(reduce, parts);
    }
  }

  kernel::LoopsOp kernel;
  const Mapping &mapping;
  Points &points;
  Builder &b;
  Passes passes;
  Scratch scratch;
  Lanes thread;
  /// A team's threads are `spacing` apart, and this one is number `member` among them.
  int64_t teamSize, spacing;
  Lanes member;
};

} // namespace

void runTeams(kernel::LoopsOp kernel, const Mapping &mapping, Points &points, Lanes block,
              Lanes extent) {
  Teams(kernel, mapping, points, block.builder()).run(block, extent);
}

} // namespace dtc::codegen::cuda
