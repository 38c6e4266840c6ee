// The code of a block whose teams each run through the passes of their work items.
#include "compiler/codegen/cuda/teams.h"

#include "compiler/codegen/common/elements.h"
#include "compiler/codegen/cuda/block_reducer.h"
#include "compiler/codegen/cuda/libdevice.h"
#include "compiler/codegen/cuda/threads.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace dtc::codegen::cuda {
namespace {

using graph::Reduction;

Lanes exponential(Lanes x) { return callLibdevice("exp", {x}); }

class Teams {
public:
  Teams(kernel::LoopsOp kernel, const Mapping &mapping, Points &points, Builder &b)
      : kernel(kernel), mapping(mapping), points(points), b(b),
        passes(kernel, /*takesRunningSums=*/mapping.rounds() > 1),
        thread(convert(threadIndex(b), points.index(0).elementType())),
        reducer(points, thread, mapping.threads()),
        team{mapping.isTeamAdjacent ? 1 : mapping.parallel.threads, mapping.sequential.threads},
        member(team.rankOf(thread)) {}

  void run(Lanes block, Lanes extent) {
    if (!kernel.getOps<kernel::StoreSumOp>().empty())
      return runSummedItems(points.enter(points.origin(), mapping.parallel, block, mapping.blocks));
    const Numbering &parallel = mapping.parallel;
    int64_t perBlock = parallel.threads * parallel.unrolled;
    Lanes first = block * perBlock +
                  Peers{mapping.isTeamAdjacent ? team.count : 1, parallel.threads}.rankOf(thread);
    if (kernel.isFlat())
      return runFlat(first, extent);
    SmallVector<Point> items;
    for (int64_t start = 0; start < perBlock; start += parallel.threads)
      items.push_back(points.enter(points.origin(), parallel, first + start,
                                   (mapping.blocks - 1) * perBlock + start + parallel.threads));
    runItems(items);
  }

private:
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

  /// A thread has the same columns in each of its team's rows, and keeps their sums in registers.
  /// In the end the block's teams add theirs up.
  void runSummedItems(const Point &part) {
    const Peers teams{team.count, mapping.summed.threads};
    const int64_t items = llvm::alignTo(mapping.summed.patches(), teams.count);
    ArrayRef<kernel::StoreSumOp> sums = passes.inOrder.back().sums;
    SmallVector<Point> patches;
    for (int64_t round = 0; round < mapping.rounds(); ++round)
      patches.append(patchesOfRound(part, points.index(round)));
    const int64_t width = graph::product(mapping.widths);
    for (size_t patch = 0; patch < patches.size(); ++patch)
      for (kernel::StoreSumOp sum : sums)
        columnSums.append(width, Lanes::real(b, 0, sum.getValue().getType()));

    auto runTurn = [&](Lanes first, Carried sofar) {
      columnSums = std::move(sofar);
      runItems(points.enter(part, mapping.summed, first + teams.rankOf(thread), items));
      reducer.release();
      return columnSums;
    };
    auto totals = llvm::map_to_vector(
        points.repeat(points.index(0), points.index(items), teams.count, Carried(columnSums),
                      runTurn),
        [&](Value total) { return BlockReducer::Part{Reduction::Sum, {b, total}}; });
    reducer.reduce(totals, teams, /*isForAll=*/false);

    auto values = llvm::map_to_vector(totals, [](const auto &total) { return total.value; });
    ArrayRef<Lanes> left = values;
    for (const Point &patch : patches)
      for (kernel::StoreSumOp sum : sums) {
        points.store(sum, patch, left.take_front(width), teams.rankOf(thread) == 0);
        left = left.drop_front(width);
      }
  }

  void addToColumnSums(ArrayRef<kernel::StoreSumOp> sums, ArrayRef<Point> patches, int64_t round) {
    Value *total = columnSums.begin() + round * std::ssize(columnSums) / mapping.rounds();
    for (const Point &patch : patches) {
      Lanes isInside = Points::isInside(patch, ~sequentialLoops());
      for (kernel::StoreSumOp sum : sums)
        for (const Point &point : points.patchAt(patch)) {
          Lanes term = points.get(sum.getValue(), point);
          *total = Lanes(b, *total) + (isInside ? select(isInside, term, term.number(0)) : term);
          ++total;
        }
    }
  }

  uint64_t sequentialLoops() { return ~uint64_t{0} << kernel.getParallel().size(); }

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
    if (team.count > 1 && mayOverwriteWhatTheTeamReads())
      barrier(b);
    points.store(passes.finalStores, items, team.count > 1 ? member == 0 : Lanes());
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
    int64_t perRound = team.count * mapping.sequential.unrolled;
    Lanes first = round * perRound + member;
    SmallVector<Point> patches;
    for (int64_t start = 0; start < perRound; start += team.count)
      patches.push_back(points.enter(item, mapping.sequential, first + start,
                                     (mapping.rounds() - 1) * perRound + start + team.count));
    return patches;
  }

  /// Where the thread's totals of a reduction start among those of its pass.
  static size_t placeOf(kernel::ReduceOp reduce, const Passes::Pass &pass, size_t results) {
    return (llvm::find(pass.reductions, reduce) - pass.reductions.begin()) * results;
  }

  void runPass(const Passes::Pass &pass, const Point &item, ArrayRef<Point> held) {
    SmallVector<Point> results = points.patchAt(item);
    Carried totals;
    for (kernel::ReduceOp reduce : pass.reductions)
      totals.append(results.size(), identityOf(reduce, mapping.rounds(), b));

    if (!held.empty() || !pass.sums.empty()) {
      // A register for each column's sum needs the rounds written out.
      for (int64_t round = 0; round < mapping.rounds(); ++round) {
        SmallVector<Point> patches(held);
        if (held.empty())
          patches = patchesOfRound(item, points.index(round));
        totals = reduceRound(pass, results, patches, totals);
        addToColumnSums(pass.sums, patches, round);
        points.store(pass.stores, patches);
      }
    } else {
      auto runRound = [&](Lanes round, const Carried &sofar) {
        SmallVector<Point> patches = patchesOfRound(item, round);
        Carried next = reduceRound(pass, results, patches, sofar);
        points.store(pass.stores, patches);
        return next;
      };
      totals = points.repeat(points.index(0), points.index(mapping.rounds()), 1, totals, runRound);
    }
    // A running sum is rescaled to the team's maximum, and so waits for it.
    for (bool areRunning : {false, true})
      finishReductions(pass, results, totals, areRunning);
  }

  /// The thread's totals, for each reduction and each of `results`, after one more round.
  Carried reduceRound(const Passes::Pass &pass, ArrayRef<Point> results, ArrayRef<Point> patches,
                      const Carried &sofar) {
    points.prefetch(pointsOf(patches));
    Carried totals;
    for (kernel::ReduceOp reduce : pass.reductions)
      for (auto [number, result] : llvm::enumerate(results)) {
        Lanes total(b, sofar[totals.size()]), shift;
        Value input = reduce.getInput();
        if (auto running = passes.runningSums.find(reduce); running != passes.runningSums.end()) {
          kernel::ReduceOp maximum = running->second.maximum;
          const size_t place = placeOf(maximum, pass, results.size()) + number;
          Lanes top(b, totals[place]);
          shift = select(top.apply<math::AbsFOp>() < std::numeric_limits<double>::infinity(), top,
                         top.number(0));
          total = rescale(total, {b, sofar[place]}, shift);
          input = maximum.getInput();
        }
        Lanes part = combineHeld(reduce, result, patches, [&](const Point &point) {
          Lanes term = points.get(input, point);
          return shift ? exponential(term - shift) : term;
        });
        part = convert(part, total.elementType());
        totals.push_back(mapping.rounds() > 1 ? combine(reduce, total, part) : part);
      }
    return totals;
  }

  /// Turns sum(exp(x - from)) into sum(exp(x - to)).
  static Lanes rescale(Lanes sum, Lanes from, Lanes to) {
    return sum * convert(exponential(from - to), sum.elementType());
  }

  void finishReductions(const Passes::Pass &pass, ArrayRef<Point> results, const Carried &totals,
                        bool areRunning) {
    auto reductions = llvm::filter_to_vector(pass.reductions, [&](kernel::ReduceOp reduce) {
      return passes.runningSums.contains(reduce) == areRunning;
    });
    SmallVector<BlockReducer::Part> parts;
    for (kernel::ReduceOp reduce : reductions)
      for (auto [number, result] : llvm::enumerate(results)) {
        Lanes total(b, totals[placeOf(reduce, pass, results.size()) + number]);
        if (areRunning) {
          const RunningSum &running = passes.runningSums.at(reduce);
          Lanes top(b, totals[placeOf(running.maximum, pass, results.size()) + number]);
          total = rescale(total, top, points.get(running.shift, result));
        }
        parts.push_back({reduce.getReduction(), total});
      }
    const bool isNeededByAll =
        &pass != &passes.inOrder.back() || (!areRunning && !passes.runningSums.empty());
    reducer.reduce(parts, team, isNeededByAll);
    const BlockReducer::Part *next = parts.begin();
    for (kernel::ReduceOp reduce : reductions)
      for (const Point &result : results)
        points.set(reduce, result, roundTo(reduce.getType(), next++->value, points.instructions));
  }

  /// Over those points of the patches that belong to the work item at `result`.
  Lanes combineHeld(kernel::ReduceOp reduce, const Point &result, ArrayRef<Point> patches,
                    function_ref<Lanes(const Point &)> termAt) {
    SmallVector<Lanes> parts;
    for (const Point &patch : patches) {
      SmallVector<Lanes> terms;
      for (const Point &point : points.patchAt(patch))
        if (llvm::all_of(llvm::seq(kernel.getParallel().size()),
                         [&](size_t loop) { return point[loop].offset == result[loop].offset; }))
          terms.push_back(termAt(point));
      Lanes part = combineAll(reduce.getReduction(), terms);
      Lanes isInside = Points::isInside(patch, sequentialLoops());
      parts.push_back(isInside ? select(isInside, part, identityOf(reduce, 1, b)) : part);
    }
    return combineAll(reduce.getReduction(), parts);
  }

  kernel::LoopsOp kernel;
  const Mapping &mapping;
  Points &points;
  Builder &b;
  Passes passes;
  Lanes thread;
  BlockReducer reducer;
  /// This thread is number `member` of its team.
  Peers team;
  Lanes member;
  /// The thread's share of each kernel.store_sum so far: by patch, then by sum, then by point.
  Carried columnSums;
};

} // namespace

void runTeams(kernel::LoopsOp kernel, const Mapping &mapping, Points &points, Lanes block,
              Lanes extent) {
  Teams(kernel, mapping, points, block.builder()).run(block, extent);
}

} // namespace dtc::codegen::cuda
