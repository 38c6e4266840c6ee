#include "compiler/fusion/loops/loop_builder.h"

#include "compiler/fusion/space.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace dtc::fusion {
namespace {

using graph::Function;
using graph::shapeOf;

Type elementTypeOf(Value tensor) { return graph::typeOf(tensor).getElementType(); }

/// The axes that a kernel loops over, the parallel ones first.
struct IterationDomain {
  explicit IterationDomain(const Group &group) {
    SmallVector<Pattern::Run, 3> runs = group.pattern.runs;
    if (auto scatter = dyn_cast<graph::ScatterOp>(group.members.front())) {
      auto [batch, own, length, rest] =
          lookupSizes(scatter, scatter.getIndices(), scatter.getBatchDims());
      runs = {{batch, false}, {own, true}, {rest, false}};
    } else if (std::optional<Dims> piece = pieceOf(group.members.front())) {
      runs = {{graph::product(*piece), false}};
    } else if (!group.columns.isIdentity()) {
      // The axes are the parts whose columns are summed, the rows of a part, and the columns.
      runs = group.columns.runs;
      runs[1].isFolded = false;
      runs[2].isFolded = true;
    } else if (runs.empty()) {
      runs = {{group.elements, false}};
    }
    int64_t folded = llvm::count_if(runs, [](Pattern::Run run) { return run.isFolded; });
    int64_t nextParallel = 0, nextSequential = numParallel = std::ssize(runs) - folded;
    sizes.resize(runs.size());
    for (Pattern::Run run : runs) {
      order.push_back(run.isFolded ? nextSequential++ : nextParallel++);
      sizes[order.back()] = run.size;
    }
  }

  /// A table is [batch, length, rest], and its indices are [batch, own].
  static std::array<int64_t, 4> lookupSizes(Value table, Value indices, int64_t batchDims) {
    DimsRef shape = shapeOf(table);
    return {graph::product(shape.take_front(batchDims)),
            graph::product(shapeOf(indices).drop_front(batchDims)), shape[batchDims],
            graph::product(shape.drop_front(batchDims + 1))};
  }

  Dims sizes;
  int64_t numParallel;
  /// The axes in the order in which they lie in memory.
  Dims order;
};

/// One attempt at a kernel's body, which is thrown away if the space must be refined.
class BodyBuilder {
public:
  BodyBuilder(const Group &group, const DenseSet<Value> &inlined, const IterationDomain &domain,
              Space &space)
      : group(group), inlined(inlined), space(space),
        b(graph::Origin(UnknownLoc::get(group.place->getContext())), group.place->getContext()),
        point(space.at(domain.order)), row(space.at(graph::range(0, domain.numParallel))) {
    b.setInsertionPointToEnd(body.get());
    if (auto scatter = dyn_cast<graph::ScatterOp>(group.members.front())) {
      buildScatter(scatter);
      return;
    }
    if (std::optional<Dims> piece = pieceOf(group.members.front())) {
      copyPieces(cast<graph::ConcatOp>(group.members.front()), *piece);
      return;
    }
    for (Operation *member : group.members) {
      Value value = compute(member, positionOf(member->getResult(0)), /*mask=*/{});
      members[member->getResult(0)] = value;
    }
    for (Value output : group.outputs)
      if (group.isColumnSum(output.getDefiningOp()))
        store<kernel::StoreSumOp>(output, space.at({0, 2}));
      else
        store<kernel::StoreOp>(output, positionOf(output));
  }

  std::unique_ptr<Block> body = std::make_unique<Block>();
  llvm::MapVector<Value, Value> inputBuffers;

private:
  /// An element of a tensor that has been loaded or computed already.
  struct Element {
    Index place;
    Value mask, value;
  };

  const Position &positionOf(Value member) const {
    return graph::typeOf(member).getNumElements() == group.elements ? point : row;
  }

  //===--- Scalars ---===//

  Value apply(Function function, ArrayRef<Value> operands, Type type = {}) {
    return kernel::ApplyOp::create(b, type ? type : operands.back().getType(), function, operands);
  }

  Value number(int64_t value, Type type) {
    return kernel::ConstantOp::create(b, b.getIntegerAttr(type, value));
  }

  Value zero(Type type) { return kernel::ConstantOp::create(b, b.getZeroAttr(type)); }

  /// A null mask is true.
  Value both(Value mask, Value other) {
    return mask && other ? apply(Function::And, {mask, other}) : mask ? mask : other;
  }

  //===--- Indices ---===//

  Dims stridesOf(const Index &index) const {
    Dims strides = index.multiples;
    strides.resize(space.numLoops());
    return strides;
  }

  /// `sum`, which may be null, plus the index's terms in computed variables.
  Value addComputedTerms(Value sum, const Index &index) {
    for (auto [i, variable] : llvm::enumerate(variables)) {
      int64_t multiple = index.multipleOf(space.numLoops() + i);
      if (multiple == 0)
        continue;
      Value term = variable;
      if (multiple != 1)
        term = apply(Function::Mul, {term, number(multiple, term.getType())});
      sum = sum ? apply(Function::Add, {sum, term}) : term;
    }
    return sum;
  }

  /// In 32 bits if allowed and if it fits, which doubles the lanes of a vector.
  Value valueOf(const Index &index, bool mayNarrow) {
    auto [least, greatest] = space.boundsOf(index);
    Value computed = addComputedTerms({}, index);
    bool isNarrow = mayNarrow && !computed && llvm::isInt<31>(least) && llvm::isInt<31>(greatest);
    Value linear = kernel::IndexOp::create(b, b.getIntegerType(isNarrow ? 32 : 64), index.constant,
                                           stridesOf(index));
    return computed ? apply(Function::Add, {linear, computed}) : linear;
  }

  Index addVariable(Value value, int64_t size) {
    variables.push_back(
        value.getType().isInteger(64) ? value : apply(Function::Cast, {value}, b.getI64Type()));
    return space.addVariable(size);
  }

  Division divideAtRunTime(const Index &index, int64_t divisor) {
    Value dividend = valueOf(index, /*mayNarrow=*/llvm::isInt<31>(divisor));
    Value by = number(divisor, dividend.getType());
    return {addVariable(apply(Function::Quot, {dividend, by}),
                        space.boundsOf(index).second / divisor + 1),
            addVariable(apply(Function::Rem, {dividend, by}), divisor)};
  }

  auto fallback() {
    return [this](const Index &index, int64_t divisor) { return divideAtRunTime(index, divisor); };
  }

  /// Whether `index` lies in [0, size); null if it always does.
  Value isBelow(const Index &index, int64_t size) {
    auto [least, greatest] = space.boundsOf(index);
    if (least >= 0 && greatest < size)
      return {};
    Value value = valueOf(index, /*mayNarrow=*/true), mask;
    auto test = [&](Function comparison, int64_t bound) {
      mask = both(mask, apply(comparison, {value, number(bound, value.getType())}, b.getI1Type()));
    };
    if (least < 0)
      test(Function::Ge, 0);
    if (greatest >= size)
      test(Function::Lt, size);
    return mask;
  }

  Value clampedRow(Value indices, const Position &position, Value mask, int64_t length) {
    Value index = read(indices, position, mask);
    index = apply(Function::Max, {index, zero(index.getType())});
    return apply(Function::Min, {index, number(length - 1, index.getType())});
  }

  //===--- Tensors ---===//

  Value addBuffer(Value tensor) {
    return body->addArgument(MemRefType::get(ShapedType::kDynamic, elementTypeOf(tensor)),
                             b.getLoc());
  }

  template <typename Store>
  void store(Value output, const Position &position) {
    Index place = position.flatten();
    Store::create(b, members[output], addBuffer(output), place.constant, stridesOf(place));
  }

  /// Where `mask` is false the position may be out of range, and the result is never used.
  Value read(Value tensor, const Position &position, Value mask) {
    // Grouping lets a member be read only at its own position.
    if (Value member = members.lookup(tensor); member && !inlined.contains(tensor))
      return member;
    Index place = position.flatten();
    if (graph::typeOf(tensor).getNumElements() == 1)
      place = 0, mask = {};
    for (const Element &element : elements[tensor])
      if (element.place == place && element.mask == mask)
        return element.value;
    Value value = inlined.contains(tensor) ? compute(tensor.getDefiningOp(), position, mask)
                                           : load(tensor, place, mask);
    elements[tensor].push_back({place, mask, value});
    return value;
  }

  Value inputBufferOf(Value tensor) {
    Value &buffer = inputBuffers[tensor];
    if (!buffer)
      buffer = addBuffer(tensor);
    return buffer;
  }

  Value load(Value tensor, const Index &place, Value mask) {
    return kernel::LoadOp::create(b, inputBufferOf(tensor), place.constant, stridesOf(place),
                                  addComputedTerms({}, place), mask);
  }

  Value compute(Operation *op, const Position &at, Value mask) {
    if (graph::typeOf(op->getResult(0)).getNumElements() == 1 && (mask || !at.shape.empty()))
      return compute(op, {}, {});
    Type type = elementTypeOf(op->getResult(0));
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case([&](graph::ConstantOp constant) {
          return kernel::ConstantOp::create(b, constant.getValue().getSplatValue<TypedAttr>());
        })
        .Case([&](graph::IotaOp) { return valueOf(at.flatten(), /*mayNarrow=*/false); })
        .Case([&](graph::View view) {
          return read(op->getOperand(0), space.sourceOf(view, at, fallback()), mask);
        })
        .Case([&](graph::MapOp map) {
          auto operands = llvm::map_to_vector(map.getInputs(),
                                              [&](Value input) { return read(input, at, mask); });
          return apply(map.getFunction(), operands, type);
        })
        .Case([&](graph::ReduceOp reduce) -> Value {
          if (Pattern(reduce).isIdentity())
            return read(reduce.getInput(), at, mask);
          if (group.isColumnSum(reduce)) // Its store does the sum.
            return read(reduce.getInput(), point, mask);
          return kernel::ReduceOp::create(b, reduce.getReduction(),
                                          read(reduce.getInput(), point, mask));
        })
        .Case<graph::PadOp, graph::ConcatOp, graph::GatherOp>(
            [&](auto assembly) { return pick(assembly, at, mask); });
  }

  /// The element of `part` at `at` if that is inside it, and `otherwise` if not.
  Value readOr(Value part, const Position &at, Value inside, Value mask, Value otherwise) {
    for (auto [index, size] : llvm::zip_equal(at.indices, at.shape)) {
      auto [least, greatest] = space.boundsOf(index);
      if (greatest < 0 || least >= size)
        return otherwise;
      inside = both(inside, isBelow(index, size));
    }
    Value value = read(part, at, both(mask, inside));
    return inside ? apply(Function::Select, {inside, value, otherwise}) : value;
  }

  Value pick(graph::PadOp pad, const Position &at, Value mask) {
    Position inner = space.reshape(at, shapeOf(pad), fallback());
    inner.shape = Dims(shapeOf(pad.getInput()));
    Value isOnStep;
    for (auto [index, start, step] :
         llvm::zip_equal(inner.indices, pad.getStarts(), pad.getSteps())) {
      // Without its constant, the index divides linearly more often.
      int64_t shift = std::exchange(index.constant, 0) - start, phase = llvm::mod(-shift, step);
      Division division = space.divide(index, step, fallback());
      isOnStep = both(isOnStep, isBelow(division.remainder + -phase, 1));
      index = division.quotient + (phase + shift) / step;
    }
    return readOr(pad.getInput(), inner, isOnStep, mask, zero(elementTypeOf(pad)));
  }

  Value pick(graph::ConcatOp concat, const Position &at, Value mask) {
    Position inner = space.reshape(at, shapeOf(concat), fallback());
    Index &along = inner.indices[concat.getDim()];
    Value value = zero(elementTypeOf(concat));
    for (Value part : concat.getInputs()) {
      inner.shape = Dims(shapeOf(part));
      value = readOr(part, inner, {}, mask, value);
      along.constant -= inner.shape[concat.getDim()];
    }
    return value;
  }

  Value pick(graph::GatherOp gather, const Position &at, Value mask) {
    auto [batch, own, length, rest] =
        IterationDomain::lookupSizes(gather.getTable(), gather.getIndices(), gather.getBatchDims());
    auto entry = space.reshape(at, {batch, own, rest}, fallback()).indices;
    Value index =
        clampedRow(gather.getIndices(), {{batch, own}, {entry[0], entry[1]}}, mask, length);
    return read(gather.getTable(),
                {{batch, length, rest}, {entry[0], addVariable(index, length), entry[2]}}, mask);
  }

  void copyPieces(graph::ConcatOp concat, DimsRef piece) {
    int64_t dim = concat.getDim();
    Position first = space.reshape(point, piece, fallback());
    Position target{Dims(shapeOf(concat)), first.indices};
    SmallVector<std::pair<Value, Index>> stores;
    for (Value part : concat.getInputs()) {
      Position source{Dims(shapeOf(part)), first.indices};
      for (int64_t done = 0; done < source.shape[dim]; done += piece[dim]) {
        stores.emplace_back(read(part, source, /*mask=*/{}), target.flatten());
        source.indices[dim].constant += piece[dim];
        target.indices[dim].constant += piece[dim];
      }
    }
    Value output = addBuffer(concat);
    for (const auto &[value, place] : stores)
      kernel::StoreOp::create(b, value, output, place.constant, stridesOf(place));
  }

  void buildScatter(graph::ScatterOp scatter) {
    auto [batch, own, length, rest] =
        IterationDomain::lookupSizes(scatter, scatter.getIndices(), scatter.getBatchDims());
    // The domain's axes are batch, rest and own.
    Value index = clampedRow(scatter.getIndices(), space.at({0, 2}), {}, length);
    Value update = read(scatter.getUpdates(), point, {});
    Index place = space.at({0}).flatten() * (length * rest) + space.at({1}).flatten();
    Value addend = addendOf(scatter) ? inputBufferOf(addendOf(scatter)) : Value();
    kernel::ScatterOp::create(b, update, addBuffer(scatter), 0, stridesOf(place), index, length,
                              rest, addend);
  }

  const Group &group;
  const DenseSet<Value> &inlined;
  Space &space;
  graph::Builder b;
  /// The element that the loops are at, in members with a value for each point and for each row.
  Position point, row;
  DenseMap<Value, Value> members;
  DenseMap<Value, SmallVector<Element, 1>> elements;
  /// The space's computed variables, as i64.
  SmallVector<Value> variables;
};

void eraseDeadOps(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.getNumResults() > 0 && op.use_empty())
      op.erase();
}

/// Joins adjacent loops, of the same kind, that every position steps through as one.
void joinLoops(Block &body, Dims &sizes, size_t &numParallel) {
  auto accesses = llvm::to_vector(body.getOps<kernel::Strided>());
  for (size_t inner = sizes.size(); inner-- > 1;) {
    auto continues = [&](kernel::Strided access) {
      return access.getStrides()[inner - 1] == access.getStrides()[inner] * sizes[inner];
    };
    if (inner == numParallel || !llvm::all_of(accesses, continues))
      continue;
    for (kernel::Strided access : accesses) {
      DimsRef strides = access.getStrides();
      access.setStrides(graph::join({strides.take_front(inner - 1), strides.drop_front(inner)}));
    }
    sizes[inner] *= sizes[inner - 1];
    sizes.erase(sizes.begin() + inner - 1);
    numParallel -= inner < numParallel;
  }
}

/// A name for the kernel, made of its most notable ops, for profiles and traces.
std::string describe(Block &body) {
  constexpr size_t kMostWords = 4;
  llvm::SmallSetVector<StringRef, 8> words;
  for (Operation &op : body) {
    if (auto reduce = dyn_cast<kernel::ReduceOp>(op))
      words.insert(stringifyReduction(reduce.getReduction()));
    else if (auto load = dyn_cast<kernel::LoadOp>(op); load && load.getShift())
      words.insert("gather");
    else if (isa<kernel::StoreSumOp>(op))
      words.insert("columns");
    else if (isa<kernel::ScatterOp>(op))
      words.insert("scatter");
    else if (auto apply = dyn_cast<kernel::ApplyOp>(op); apply && !isCheap(apply.getFunction()))
      words.insert(stringifyFunction(apply.getFunction()));
  }
  if (words.empty())
    return body.getOps<kernel::ApplyOp>().empty() ? "copy" : "map";
  return llvm::join(words.getArrayRef().take_front(kMostWords), "_");
}

} // namespace

BuiltLoops buildLoops(const Group &group, const DenseSet<Value> &inlined) {
  IterationDomain domain(group);
  Space space(domain.sizes);
  std::optional<BodyBuilder> attempt;
  do
    attempt.emplace(group, inlined, domain, space);
  while (space.refine());
  Block &body = *attempt->body;

  BuiltLoops built;
  eraseDeadOps(body);
  for (auto [tensor, buffer] : attempt->inputBuffers)
    if (!buffer.use_empty())
      built.inputs.push_back(tensor);
  body.eraseArguments([](BlockArgument buffer) { return buffer.use_empty(); });

  Dims sizes(space.loopSizes());
  size_t numParallel = 0;
  while (numParallel < sizes.size() && space.axisOf(numParallel) < domain.numParallel)
    ++numParallel;
  joinLoops(body, sizes, numParallel);
  built.extent = graph::product(DimsRef(sizes).take_front(numParallel));
  if (sizes.size() == 1 && numParallel == 1 && body.getOps<kernel::ScatterOp>().empty())
    sizes = {kernel::LoopsOp::kAnySize};

  graph::Builder b(graph::originOf(group.place), group.place->getContext());
  built.kernel =
      kernel::LoopsOp::create(b, describe(body), DimsRef(sizes).take_front(numParallel),
                              DimsRef(sizes).drop_front(numParallel), std::ssize(built.inputs));
  built.kernel->getCode().push_back(attempt->body.release());
  return built;
}

} // namespace dtc::fusion
