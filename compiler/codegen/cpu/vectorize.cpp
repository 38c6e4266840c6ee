// Each value is computed as soon as all the loops that it varies along are entered, so nothing
// needs hoisting.
#include "compiler/codegen/cpu/vectorize.h"

#include "compiler/codegen/common/body.h"
#include "compiler/codegen/common/elements.h"
#include "compiler/codegen/cpu/memory.h"
#include "compiler/codegen/cpu/tiling.h"
#include "compiler/codegen/cpu/transcendental.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace dtc::codegen::cpu {
namespace {

using graph::Dims;
using graph::DimsRef;

using Step = function_ref<Carried(Carried)>;

class Vectorizer {
public:
  Vectorizer(kernel::LoopsOp kernel, const Processor &processor, Builder &b)
      : kernel(kernel),
        set{.convertsF16 = processor.has("f16c"), .applyTranscendental = applyTranscendental},
        tiling(kernel, processor), sizes(kernel.getSizes()),
        numParallel(kernel.getParallel().size()), varying(kernel.findVaryingLoops()), b(b) {
    scope.indices.resize(sizes.size());
  }

  void run(Value buffers, Lanes begin, Lanes end) {
    for (BlockArgument buffer : kernel.getBody()->getArguments()) {
      Type pointer = buffers.getType();
      Value slot =
          LLVM::GEPOp::create(b, pointer, pointer, buffers, integer(buffer.getArgNumber()).value());
      scope.values[buffer] = {b, LLVM::LoadOp::create(b, pointer, slot)};
    }
    computeWhatIsReady();
    if (kernel.isFlat())
      runFlat(begin, end);
    else
      runTiles(begin, end);
  }

private:
  /// What the code knows at some place in the nest.
  struct Scope {
    /// Of the loops that were entered; for the vector loop, of its first lane.
    SmallVector<Lanes> indices;
    uint64_t entered = 0;
    /// One lane, until the vector loop is entered.
    VectorShape vector;
    DenseMap<Value, Lanes> values;
  };

  Lanes integer(int64_t value) { return Lanes::integer(b, value, b.getI64Type()); }
  bool isVector(size_t loop) const { return tiling.vector && tiling.vector->loop == loop; }
  /// Whether the loop is entered together with the vector loop.
  bool isPacked(size_t loop) const {
    return tiling.vector && tiling.vector->spans(loop) && !isVector(loop);
  }
  bool foldsLanes() const { return tiling.vector && tiling.vector->loop >= numParallel; }

  //===--- Loops ---===//

  void enter(size_t loop, Lanes index, int64_t steps = 1) {
    scope.indices[loop] = index;
    scope.entered |= uint64_t{1} << loop;
    if (isVector(loop))
      scope.vector = {loop, steps, tiling.vector->packed};
    if (isPacked(loop + 1))
      enter(loop + 1, integer(0));
    computeWhatIsReady();
  }

  Carried at(size_t loop, Lanes index, int64_t steps, Carried carried, Step step) {
    llvm::SaveAndRestore outer(scope);
    enter(loop, index, steps);
    return step(std::move(carried));
  }

  Carried along(size_t loop, Lanes begin, Lanes end, int64_t steps, const Carried &initial,
                Step step) {
    return repeat(begin, end, steps, initial, [&](Lanes index, Carried carried) {
      return at(loop, index, steps, std::move(carried), step);
    });
  }

  /// Runs through all of each loop. The vector loop ends in one shorter vector.
  Carried through(ArrayRef<size_t> loops, Carried carried, Step step) {
    if (loops.empty())
      return step(std::move(carried));
    size_t loop = loops.front();
    int64_t steps = isVector(loop) ? tiling.vector->steps : 1, rest = sizes[loop] % steps;
    auto inner = [&](Carried now) { return through(loops.drop_front(), std::move(now), step); };
    Lanes restStart = integer(sizes[loop] - rest);
    carried = along(loop, integer(0), restStart, steps, carried, inner);
    return rest ? at(loop, restStart, rest, carried, inner) : carried;
  }

  /// Those not yet entered, with the vector loop innermost.
  SmallVector<size_t> sequentialLoops() const {
    SmallVector<size_t> loops = llvm::to_vector(llvm::seq(numParallel, sizes.size()));
    llvm::erase_if(loops,
                   [&](size_t loop) { return (scope.entered >> loop & 1) || isPacked(loop); });
    std::ranges::stable_partition(loops, [&](size_t loop) { return !isVector(loop); });
    return loops;
  }

  //===--- Work items ---===//

  void runFlat(Lanes begin, Lanes end) {
    auto step = [&](const Carried &none) { return runWorkItem(), none; };
    Lanes restStart = end - (end - begin) % tiling.vector->steps;
    along(0, begin, restStart, tiling.vector->steps, {}, step);
    along(0, restStart, end, 1, {}, step);
  }

  void runTiles(Lanes begin, Lanes end) {
    int64_t tiles = graph::product(tiling.tiles) * tiling.slabs;
    int64_t points = graph::product(kernel.getParallel()), common = std::gcd(tiles, points);
    auto tileAt = [&](Lanes point) { return point * (tiles / common) / (points / common); };
    repeat(tileAt(begin), tileAt(end), 1, {}, [&](Lanes tile, Carried none) {
      llvm::SaveAndRestore outer(scope);
      auto takeDigit = [&](int64_t base) {
        Lanes digit = tile.apply<arith::RemUIOp>(integer(base));
        tile = tile.apply<arith::DivUIOp>(integer(base));
        return digit;
      };
      Lanes slab = takeDigit(tiling.slabs), chunk;
      for (size_t loop : llvm::reverse(llvm::seq(numParallel))) {
        Lanes digit = takeDigit(tiling.tiles[loop]);
        if (isVector(loop))
          chunk = digit;
        else if (!isPacked(loop))
          enter(loop, digit);
      }
      if (auto scatters = kernel.getOps<kernel::ScatterOp>(); !scatters.empty())
        runScatter(*scatters.begin(), slab);
      else if (chunk)
        runChunk(chunk);
      else
        runWorkItem();
      return none;
    });
  }

  /// One tile's part of the vector loop.
  void runChunk(Lanes chunk) {
    size_t loop = tiling.vector->loop;
    auto step = [&](const Carried &none) { return runWorkItem(), none; };
    int64_t rest = sizes[loop] % tiling.vector->steps;
    Lanes begin = chunk * tiling.tileLength, restStart = integer(sizes[loop] - rest);
    Lanes end = (begin + tiling.tileLength).apply<arith::MinSIOp>(restStart);
    along(loop, begin, end, tiling.vector->steps, {}, step);
    if (rest)
      runIf(chunk == tiling.tiles[loop] - 1, [&] { at(loop, restStart, rest, {}, step); });
  }

  /// The parallel loops are entered.
  void runWorkItem() {
    if (foldsLanes() && sizes[tiling.vector->loop] == tiling.vector->steps)
      enter(tiling.vector->loop, integer(0), tiling.vector->steps);
    Passes passes(kernel);
    for (const Passes::Pass &pass : passes.inOrder)
      runPass(pass.reductions, pass.stores);
    storeAll(passes.finalStores);
  }

  void runPass(ArrayRef<kernel::ReduceOp> reductions, ArrayRef<kernel::StoreOp> stores) {
    int64_t lanes = (foldsLanes() ? *tiling.vector : scope.vector).lanes();
    int64_t steps = graph::product(kernel.getSequential()) / (foldsLanes() ? lanes : 1);
    SmallVector<Lanes> identities;
    Carried totals;
    for (kernel::ReduceOp reduce : reductions)
      totals.push_back(identities.emplace_back(identityOf(reduce, steps, b)).spread(lanes));

    SmallVector<size_t> loops = sequentialLoops();
    totals = through(loops, totals, [&](Carried partials) {
      for (auto [op, identity, partial] : llvm::zip_equal(reductions, identities, partials)) {
        Lanes term = convert(scope.values.at(op->getOperand(0)), identity.elementType());
        term = term.spread(scope.vector.lanes()).extend(lanes, identity);
        partial = loops.empty() ? term : combine(op, {b, partial}, term);
      }
      storeAll(stores);
      return partials;
    });

    for (auto [op, identity, partial] : llvm::zip_equal(reductions, identities, totals)) {
      Lanes total(b, partial);
      if (foldsLanes())
        total = foldLanes(total, identity, [&](Lanes x, Lanes y) { return combine(op, x, y); });
      scope.values[op->getResult(0)] = roundTo(op->getResult(0).getType(), total, set);
    }
    computeWhatIsReady();
  }

  /// Starts a slab of rows from zero or from the addend, and then adds the values that fall in it.
  void runScatter(kernel::ScatterOp scatter, Lanes slab) {
    Type type = scatter.getValue().getType();
    Lanes firstRow = slab * scatter.getRows() / tiling.slabs;
    Lanes endRow = (slab + 1) * scatter.getRows() / tiling.slabs;
    auto update = [&](Lanes row, function_ref<Lanes(const Address &)> stored) {
      SmallVector<size_t> alongRow;
      if (tiling.vector)
        alongRow.push_back(tiling.vector->loop);
      through(alongRow, {}, [&](Carried none) {
        Address address = addressOf(scatter, scatter.getBuffer(), row * scatter.getRowStride());
        store(address, stored(address));
        return none;
      });
    };
    Lanes zero(b, arith::ConstantOp::create(b, b.getZeroAttr(memoryTypeOf(type))));
    Value addend = scatter.getAddend() ? scope.values.at(scatter.getAddend()).value() : Value();
    Lanes endOfStart = endRow;
    if (addend) {
      Lanes isInPlace(b, LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, addend,
                                              scope.values.at(scatter.getBuffer()).value()));
      endOfStart = select(isInPlace, firstRow, endRow);
    }
    repeat(firstRow, endOfStart, 1, {}, [&](Lanes row, Carried none) {
      update(row, [&](Address address) {
        address.buffer = addend;
        return addend ? load(address) : zero;
      });
      return none;
    });
    through(sequentialLoops(), {}, [&](Carried none) {
      Lanes row = scope.values.at(scatter.getRow());
      runIf((row >= firstRow) & (row < endRow), [&] {
        update(row, [&](const Address &address) {
          Lanes sum = decode(load(address), type, set) + scope.values.at(scatter.getValue());
          return encode(sum, type, set);
        });
      });
      return none;
    });
  }

  //===--- Values ---===//

  Address addressOf(kernel::Strided access, Value buffer, Lanes shift = {}) {
    Address address{.first = integer(access.getOffset()), .offsets = {0}};
    if (scope.vector.lanes() > 1)
      address.offsets = scope.vector.offsetsOf(access.getStrides());
    for (auto [index, stride] : llvm::zip_equal(scope.indices, access.getStrides()))
      if (stride != 0)
        address.first = address.first + index * stride;
    if (shift)
      address.first = address.first + shift;
    if (buffer) {
      address.buffer = scope.values.at(buffer);
      address.elementType = memoryTypeOf(getElementTypeOrSelf(buffer));
    }
    return address;
  }

  void storeAll(ArrayRef<kernel::StoreOp> stores) {
    for (kernel::StoreOp op : stores)
      store(addressOf(op, op.getBuffer()),
            encode(scope.values.at(op.getValue()), op.getValue().getType(), set));
  }

  Lanes compute(kernel::ConstantOp op) { return valueOf(op, b); }

  Lanes compute(kernel::IndexOp op) {
    Address address = addressOf(op, /*buffer=*/{});
    address.first = convert(address.first, op.getType());
    return address.positions();
  }

  Lanes compute(kernel::LoadOp op) {
    Address address = addressOf(op, op.getBuffer(), scope.values.lookup(op.getShift()));
    return decode(load(address, scope.values.lookup(op.getMask())), op.getType(), set);
  }

  Lanes compute(kernel::ApplyOp op) {
    auto operands =
        llvm::map_to_vector(op.getInputs(), [&](Value input) { return scope.values.at(input); });
    return valueOf(op, operands, set);
  }

  /// What a pass has no use for is left for dead-code elimination.
  void computeWhatIsReady() {
    auto isKnown = [&](Value value) { return scope.values.contains(value); };
    for (Operation &op : *kernel.getBody())
      llvm::TypeSwitch<Operation *>(&op)
          .Case<kernel::ConstantOp, kernel::IndexOp, kernel::LoadOp, kernel::ApplyOp>(
              [&](auto typed) {
                if (isKnown(typed) || (varying[typed] & ~scope.entered) ||
                    !llvm::all_of(op.getOperands(), isKnown))
                  return;
                Lanes value = compute(typed);
                scope.values[typed] = value;
              });
  }

  kernel::LoopsOp kernel;
  InstructionSet set;
  Tiling tiling;
  Dims sizes;
  size_t numParallel;
  DenseMap<Value, uint64_t> varying;
  Builder &b;
  Scope scope;
};

} // namespace

std::string symbolOf(kernel::LoopsOp kernel) { return "dtc_" + kernel.getSymName().str(); }

void vectorize(kernel::LoopsOp kernel, const Processor &processor, ModuleOp module) {
  MLIRContext *context = kernel.getContext();
  auto b = Builder::atBlockEnd(UnknownLoc::get(context), module.getBody());
  auto type = LLVM::LLVMFunctionType::get(
      LLVM::LLVMVoidType::get(context),
      {LLVM::LLVMPointerType::get(context), b.getI64Type(), b.getI64Type()});
  auto function = LLVM::LLVMFuncOp::create(b, symbolOf(kernel), type);
  function.setTuneCpu(processor.name);
  function.setNoUnwind(true);
  Block *entry = function.addEntryBlock(b);
  b.setInsertionPointToStart(entry);
  Vectorizer(kernel, processor, b)
      .run(entry->getArgument(0), {b, entry->getArgument(1)}, {b, entry->getArgument(2)});
  LLVM::ReturnOp::create(b, ValueRange());
}

} // namespace dtc::codegen::cpu
