#include "compiler/interpreter/interpreter.h"

#include "dialects/graph/calls.h"
#include "dialects/graph/control.h"
#include "dialects/graph/functions.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace dist;
using namespace graph;

/// One array for each rank.
using PerRank = std::vector<Array>;

template <typename Map>
const typename Map::mapped_type &require(const Map &map, StringRef name) {
  auto found = map.find(name.str());
  if (found == map.end())
    throw std::logic_error("the interpreter was given no " + name.str());
  return found->second;
}

bool haveSameBits(Number a, Number b) {
  return a == b || (std::isnan(a.real) && std::isnan(b.real));
}

Array unset(RankedTensorType type) {
  Array array(type);
  if (isa<FloatType>(type.getElementType()))
    llvm::fill(array.elements, Number::ofReal(std::nan("")));
  return array;
}

/// The last micro-batch may have more rows than are left of the batch.
Array filledUp(const Array &batch, InputOp input) {
  Array filled = unset(Layout::of(input, input.getType()).whole);
  std::copy_n(batch.elements.begin(), std::min(batch.elements.size(), filled.elements.size()),
              filled.elements.begin());
  return filled;
}

class Execution {
public:
  Execution(ModuleOp module, Interpreter::Arrays &state, const Interpreter::Arrays &inputs,
            const Interpreter::Scalars &scalars)
      : symbols(module), mesh(meshOf(module)), state(state), before(state), inputs(inputs),
        scalars(scalars) {
    for (AxisAttr axis : mesh)
      ranks *= axis.getRanks();
  }

  void execute(Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](ReadOp read) {
          StringRef name = bound(read.getStateAttr());
          define(read, deal(before.at(name.str()), symbols.lookup(name)));
        })
        .Case([&](WriteOp write) {
          if (write.getPredicate() && collect(write.getPredicate(), write).elements[0] == Number())
            return;
          StringRef name = bound(write.getStateAttr());
          state.at(name.str()) = collect(write.getValue(), symbols.lookup(name));
        })
        .Case([&](InputOp input) {
          define(input, deal(filledUp(require(inputs, input.getName()), input), input));
        })
        .Case([&](OutputOp output) {
          results.outputs.emplace(output.getName(), collect(output.getValue(), output));
        })
        .Case([&](StatusOp status) {
          results.verdicts.push_back(collect(status.getValue(), status).elements[0].integer);
        })
        .Case([&](CheckOp check) {
          if (llvm::is_contained(collect(check.getCondition(), check).elements, Number()))
            throw std::logic_error(check.getMessage().str());
        })
        .Case([&](ScalarOp scalar) {
          defineScalar(scalar, [&](int64_t rank) { return supplied(scalar.getName(), rank); });
        })
        .Case([&](CountOp count) {
          auto number = product(pick(shapeOf(count.getInput()), count.getDims()));
          defineScalar(count, [&](int64_t) { return Number::ofReal(static_cast<double>(number)); });
        })
        .Case([&](CollectiveOp collective) {
          for (auto [input, result] : llvm::zip(collective.getInputs(), collective.getResults()))
            define(result, exchange(collective, values.at(input), typeOf(result)));
        })
        .Case([](FuncOp) {})
        .Case([&](CallOp call) { runStage(call); })
        .Case([&](IfOp branch) { runBranch(branch); })
        .Case([&](LoopOp loop) { runLoop(loop); })
        .Case([&](Interpretable primitive) { evaluate(primitive); })
        .Default([](Operation *other) {
          throw std::logic_error("cannot interpret " + other->getName().getStringRef().str());
        });
  }

  Interpreter::Results results;

private:
  void define(Value value, PerRank arrays) { values[value] = std::move(arrays); }

  void defineScalar(Value value, function_ref<Number(int64_t rank)> numberOn) {
    PerRank arrays(ranks, Array(typeOf(value)));
    for (int64_t rank : range(0, ranks))
      arrays[rank].elements = {numberOn(rank)};
    define(value, arrays);
  }

  /// Results that are not carried start as NaN, or zero.
  void enter(Control op) {
    for (OpResult result : op->getResults()) {
      unsigned index = result.getResultNumber();
      define(result, index < op.getCarried() ? values.at(op.getInputs()[index])
                                             : PerRank(ranks, unset(typeOf(result))));
    }
  }

  /// All ranks run the body, but only those for which `isActive` holds keep what it yields.
  void runBody(Control op, int64_t iteration, function_ref<bool(int64_t rank)> isActive) {
    int64_t active = llvm::count_if(range(0, ranks), isActive);
    if (active == 0)
      return;
    if (active < ranks &&
        op.walk([](CollectiveOp) { return WalkResult::interrupt(); }).wasInterrupted())
      throw std::logic_error("only some ranks take part in a collective");
    for (Operation &inner : bodyOf(op)) {
      if (auto argument = dyn_cast<ArgumentOp>(inner))
        define(argument, values.at(isCarried(argument) ? op->getResult(argument.getIndex())
                                                       : inputOf(argument)));
      else if (auto counter = dyn_cast<IterationOp>(inner))
        defineScalar(counter, [&](int64_t) { return Number::ofInteger(iteration); });
      else if (!isa<YieldOp>(inner))
        execute(&inner);
    }
    for (auto [result, yielded] : llvm::zip_equal(op->getResults(), yieldOf(op).getValues()))
      for (int64_t rank : range(0, ranks))
        if (isActive(rank))
          values[result][rank] = values.at(yielded)[rank];
  }

  void runBranch(IfOp branch) {
    enter(branch);
    PerRank predicates = values.at(branch.getPredicate());
    runBody(branch, /*iteration=*/0,
            [&](int64_t rank) { return predicates[rank].elements[0] != Number(); });
  }

  void runLoop(LoopOp loop) {
    enter(loop);
    for (int64_t iteration : range(0, loop.getCount()))
      runBody(loop, iteration, [&](int64_t rank) {
        return !loop.getLimit() || iteration < values.at(loop.getLimit())[rank].elements[0].integer;
      });
  }

  /// Each block has its own values for the ops of the function, which last from stage to stage.
  void runStage(CallOp call) {
    running = firstCallOf(call);
    const Stage stage{entryOf(call), exitOf(call), {}};
    DenseMap<Value, PerRank> &frame = frames[running];
    for (auto [input, operand] :
         llvm::zip(stage.entry->getResults().drop_front(), call.getInputs()))
      frame[input] = values.at(operand);
    std::swap(values, frame);
    for (Operation *op : opsOf(stage))
      execute(op);
    std::swap(values, frame);
    for (auto [result, output] : llvm::zip_equal(call.getOutputs(), exitOf(call).getOutputs()))
      define(result, frame.at(output));
    running = nullptr;
  }

  /// The state that a name stands for in the call that is running.
  StringRef bound(FlatSymbolRefAttr name) {
    if (!running)
      return name.getValue();
    ArrayAttr named = functionOf(running).getStates();
    return cast<FlatSymbolRefAttr>((*running.getStates())[llvm::find(named, name) - named.begin()])
        .getValue();
  }

  void evaluate(Interpretable op) {
    for (Value result : op->getResults())
      values.erase(result);
    for (int64_t rank : range(0, ranks)) {
      auto operands = llvm::map_to_vector<2>(op->getOperands(),
                                             [&](Value value) { return values.at(value)[rank]; });
      for (auto [result, array] : llvm::zip_equal(op->getResults(), op.evaluate(operands)))
        values[result].push_back(std::move(array));
    }
  }

  Number supplied(StringRef name, int64_t rank) const {
    for (AxisAttr axis : mesh)
      if (name == rankScalarName(axis))
        return Number::ofInteger(indexAlong(axis, rank));
    return require(scalars, name);
  }

  /// How far apart the numbers of neighbours along `axis` are.
  int64_t strideOf(AxisAttr axis) const {
    int64_t stride = 1;
    for (const auto *later = llvm::find(mesh, axis) + 1; later < mesh.end(); ++later)
      stride *= later->getRanks();
    return stride;
  }

  int64_t indexAlong(AxisAttr axis, int64_t rank) const {
    return rank / strideOf(axis) % axis.getRanks();
  }

  /// Visits the local indices on `rank` that are not padding, each with its index in the whole.
  void forEachHeld(const Layout &layout, int64_t rank,
                   function_ref<void(DimsRef local, DimsRef whole)> visit) const {
    forEachIndex(layout.whole.getShape(), [&](DimsRef whole) {
      Dims local(whole);
      for (SplitAttr split : layout.splits) {
        int64_t &i = local[split.getDim()];
        int64_t stride = split.getStride(), share = split.getLocalSize();
        int64_t middle = i / stride % split.getSize();
        if (middle / share != indexAlong(split.getAxis(), rank))
          return;
        i = (i / split.getPart().period() * share + middle % share) * stride + i % stride;
      }
      visit(local, whole);
    });
  }

  /// `owner` is the op that says how the tensor is split, if it is.
  PerRank deal(const Array &whole, Operation *owner) const {
    Layout layout = Layout::of(owner, whole.type);
    RankedTensorType type = layout.whole;
    for (SplitAttr split : layout.splits)
      type = split.localType(type);
    PerRank shares(ranks, unset(type));
    for (int64_t rank : range(0, ranks))
      forEachHeld(layout, rank, [&](DimsRef i, DimsRef j) { shares[rank][i] = whole[j]; });
    return shares;
  }

  Array collect(Value value, Operation *owner) const {
    const PerRank &shares = values.at(value);
    Layout layout = Layout::of(owner, typeOf(value));
    Array whole(layout.whole);
    for (int64_t rank : range(0, ranks))
      forEachHeld(layout, rank, [&](DimsRef i, DimsRef j) { whole[j] = shares[rank][i]; });
    for (int64_t rank : range(0, ranks))
      forEachHeld(layout, rank, [&](DimsRef i, DimsRef j) {
        if (!haveSameBits(whole[j], shares[rank][i]))
          throw std::logic_error("ranks hold different copies of a tensor");
      });
    return whole;
  }

  PerRank exchange(CollectiveOp op, const PerRank &sent, RankedTensorType type) const {
    AxisAttr axis = op.getAxis();
    bool scatters =
        op.getKind() == CollectiveKind::ReduceScatter || op.getKind() == CollectiveKind::AllToAll;
    int64_t count = std::ssize(sent.front().elements) / (scatters ? axis.getRanks() : 1);
    Type element = type.getElementType();
    PerRank received(ranks, Array(type));
    for (int64_t rank : range(0, ranks)) {
      int64_t own = indexAlong(axis, rank);
      std::vector<Number> &target = received[rank].elements;
      for (int64_t peer : range(0, axis.getRanks())) {
        const Array &source = sent[rank + (peer - own) * strideOf(axis)];
        for (int64_t i = 0; i < count; ++i) {
          Number number = source.elements[(scatters ? own * count : 0) + i];
          if (std::optional<Reduction> reduction = op.getReduction())
            target[i] = peer == 0
                            ? number
                            : apply(combinerOf(*reduction), {target[i], number}, element, element);
          else
            target[peer * count + i] = number;
        }
      }
    }
    return received;
  }

  SymbolTable symbols;
  SmallVector<AxisAttr> mesh;
  int64_t ranks = 1;
  Interpreter::Arrays &state;
  const Interpreter::Arrays before;
  const Interpreter::Arrays &inputs;
  const Interpreter::Scalars &scalars;
  DenseMap<Value, PerRank> values;
  /// By the call of a block's first stage.
  DenseMap<Operation *, DenseMap<Value, PerRank>> frames;
  CallOp running;
};

} // namespace

Interpreter::Interpreter(ModuleOp module) : module(module) {
  for (StateOp op : module.getOps<StateOp>())
    state.emplace(op.getSymName(), Layout::of(op, cast<RankedTensorType>(op.getType())).whole);
}

Interpreter::Results Interpreter::run(StringRef name, const Arrays &inputs,
                                      const Scalars &scalars) {
  ProgramOp program = ProgramOp::find(module, name);
  if (!program)
    throw std::logic_error("the module has no program " + name.str());
  Execution execution(module, state, inputs, scalars);
  for (Operation &op : *program.getBody())
    execution.execute(&op);
  return std::move(execution.results);
}

} // namespace dtc
