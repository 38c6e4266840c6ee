#include "test/unit/compiler/random_step.h"

#include "dialects/graph/attention.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"
#include "dialects/graph/random.h"
#include "dialects/graph/scan_builder.h"

#include <fmt/core.h>

using namespace mlir;

namespace dtc::test {
namespace {

using namespace graph;

class Generator {
public:
  Generator(uint64_t seed, RandomStep::Form form)
      : form(form), random(seed), batch(random.between(1, 9)), step(batch), b(step.train) {}

  void generate(RandomStep &result) {
    Dims shape = {batch, random.between(1, 6), random.between(2, 12)};
    pool = {step.input("x", shape, b.getF32Type())};
    labels = step.input("labels", {batch}, b.getI64Type());
    result.inputs = {{"x", random.array(pool[0].type())}, {"labels", random.array(labels.type())}};

    pool.push_back(withWeight(pool.back()));
    if (form == RandomStep::Mixed)
      addBlocks();
    else
      addStack();
    b.setOrigin(Origin(b.getUnknownLoc()));
    Tensor loss = energy(pool.back()) + energy(pool[random.between(1, std::ssize(pool) - 1)]);
    OutputOp::create(b, "loss", loss.value());
    update(loss);
    if (form == RandomStep::Mixed)
      pinSomeParameters();
    result.module = std::move(step.module);
  }

private:
  static Tensor energy(Tensor x) { return mean(map(Function::Sin, {x + 1}), range(0, x.rank())); }

  void addRandomOps() {
    for (int64_t ops = random.between(2, 5); ops > 0; --ops) {
      Tensor y = randomOp(random.below(4) ? pool.back() : pool[random.below(std::ssize(pool))]);
      if (y.rank() > 0 && y.rank() <= 4 && product(y.shape()) <= 800)
        pool.push_back(y);
    }
  }

  static ScopeAttr scopeOfBlock(int64_t block) {
    return ScopeAttr::get(&context(), fmt::format("blocks.{}", block), "Block", 0, nullptr);
  }

  void addBlocks() {
    for (int64_t block : range(0, 3)) {
      b.setOrigin(Origin(b.getUnknownLoc(), Phase::Forward, scopeOfBlock(block)));
      addRandomOps();
    }
  }

  void addStack() {
    const Random choices = random;
    const Tensor shared = map(Function::Detach, {pool.back()}), gain = energy(pool.back());
    for (int64_t block : range(0, 8)) {
      const std::string path = fmt::format("blocks.{}.layer", block);
      auto scope = ScopeAttr::get(&context(), path, "Layer", 0, scopeOfBlock(block));
      b.setOrigin(
          Origin(b.getUnknownLoc(), Phase::Forward, form == RandomStep::Stack ? scope : nullptr));
      random = choices;
      const Tensor x = pool.back();
      pool = {shared, x};
      addRandomOps();
      const Tensor y = pool.back().shape() == x.shape() ? pool.back() : energy(pool.back());
      const Tensor noise = uniform(randomStream(b, path, true), x.shape());
      pool.push_back(x + map(Function::Tanh, {y * parameter({x.shape().back()}) + noise}) * gain);
    }
  }

  Tensor parameter(DimsRef shape) {
    std::string name = fmt::format("w{}", parameters.size());
    WriteOp::create(step.init, name,
                    (normal(randomStream(step.init, name, false), shape) * 0.5).value());
    return parameters.emplace_back(step.state(name, Role::Parameter, shape));
  }

  Tensor withWeight(Tensor x) {
    int64_t dim = random.below(3) ? x.rank() - 1 : random.below(x.rank());
    Tensor weight = parameter({random.between(1, 9), x.shape()[dim]});
    return map(Function::Tanh, {dot(x, weight, {}, {}, {dim}, {1})});
  }

  /// Each index of one dimension has a weight of its own.
  Tensor withExperts(Tensor x, int64_t dim) {
    int64_t last = x.rank() - 1;
    if (dim == last)
      return withWeight(withWeight(x));
    Tensor weights = parameter({x.shape()[dim], random.between(1, 4), x.shape()[last]});
    return map(Function::Tanh, {dot(x, weights, {dim}, {0}, {last}, {2})});
  }

  Tensor convolved(Tensor x) {
    int64_t spatial = x.rank() - 2, groups = random.below(2) ? x.shape()[1] : 1;
    Convolution how{Dims(spatial, random.between(1, 2)), Dims(spatial, 1), Dims(spatial, 1),
                    groups};
    Tensor weight = parameter(join({{2 * groups, x.shape()[1] / groups}, Dims(spatial, 2)}));
    return map(Function::Tanh, {convolve(x, weight, how)});
  }

  Tensor attended(Tensor x) {
    Attention attention = {.query = x, .key = partnerOf(x), .value = withWeight(x), .scale = 0.5};
    if (typeOf(attention.value).getShape().drop_back() != x.shape().drop_back())
      attention.value = x;
    if (random.below(2))
      attention.band.right = random.between(-1, 1);
    if (random.below(2))
      attention.band.left = random.below(3);
    auto labels = [&](int64_t period) -> SmallVector<Value, 2> {
      Value each = map(Function::Rem, {iota(b, x.shape().drop_back()), integer(b, period)});
      return {each, each};
    };
    if (random.below(3) == 0)
      attention.positions = labels(3);
    if (random.below(3) == 0)
      attention.segments = labels(2);
    if (random.below(3) == 0)
      attention.mask = parameter({x.shape().drop_back().back()});
    attention.dropout = random.below(2) ? 0 : 0.25;
    return attention.build(b, randomStream(b, fmt::format("attention{}", pool.size()), true));
  }

  /// A recurrence along dimension 1, or now and then along the batch.
  Tensor scanned(Tensor x) {
    const Dims order = random.below(5) ? join({{1, 0}, range(2, x.rank())}) : range(0, x.rank());
    const Tensor xs = transpose(x, order);
    const int64_t steps = xs.shape().front(), last = x.rank() - 2, width = xs.shape().back();
    ScanBuilder scan(b, steps, /*reverse=*/random.below(2));
    const Tensor total(b, scan.carry(constant(b, 0.0, x.elementType())));
    const Tensor now(b, scan.slice(xs));
    const Tensor h(b, scan.carry(broadcastTo(parameter({width}), now.shape())));
    auto mixed = [&](Tensor z) { return dot(z, parameter({width, width}), {}, {}, {last}, {1}); };
    Tensor next = (random.below(2) ? mixed(now) : now) + (random.below(4) ? mixed(h) : h * 0.5);
    if (random.below(3) == 0) {
      const Tensor stream = randomStream(b, fmt::format("scan{}", pool.size()), true);
      const Tensor draw = uniform(x.wrap(scan.slice(streamsOfSteps(stream, steps))), now.shape());
      next = select(draw < 0.25, fullLike(next, 0), next);
    }
    if (random.below(4) == 0) {
      const int64_t dim = random.below(now.rank());
      next = next - broadcast(mean(next, {dim}), now.shape(), otherDims(now.rank(), {dim})) * 0.5;
    }
    next = map(Function::Tanh, {next * parameter({width})});
    scan.setNext(0, total + energy(next));
    scan.setNext(1, next);
    const Tensor outputs(b, scan.addStack(random.below(2) ? next : mixed(next) * h));
    const Tensor y =
        transpose(outputs + outputs.wrap(scan.results()[random.below(2)]) * 0.25, order);
    scan.finish();
    return y;
  }

  Tensor reshaped(Tensor x, int64_t dim) {
    Dims shape(x.shape());
    int64_t factor = random.between(2, 3);
    if (shape[dim] % factor == 0 && random.below(2)) {
      shape[dim] /= factor;
      shape.insert(shape.begin() + dim + random.below(2), factor);
    } else if (dim > 0) {
      shape[dim - 1] *= shape[dim];
      shape.erase(shape.begin() + dim);
    }
    return reshape(x, shape);
  }

  Tensor sliced(Tensor x, int64_t dim) {
    int64_t size = x.shape()[dim], start = random.below(size), stride = random.between(1, 2);
    if (random.below(4) == 0)
      return sliceAlong(x, dim, start, start / stride + 1, -stride);
    return sliceAlong(x, dim, start, random.between(1, (size - 1 - start) / stride + 1), stride);
  }

  /// Another tensor of x's shape, if there is one.
  Tensor partnerOf(Tensor x) {
    return *llvm::find_if(pool, [&](Tensor other) { return other.shape() == x.shape(); });
  }

  Tensor randomOp(Tensor x) {
    int64_t dim = random.below(x.rank());
    Dims others = otherDims(x.rank(), {dim});
    auto spread = [&](Tensor reduced) { return broadcast(reduced, x.shape(), others); };
    switch (random.below(26)) {
    case 0:
      return withWeight(x);
    case 1:
      return x * broadcast(parameter({x.shape()[dim]}), x.shape(), {dim}) + parameter({});
    case 2:
      return map(Function::Erf, {x}) * map(Function::Logistic, {partnerOf(x)}) - partnerOf(x);
    case 3:
    case 4:
      return reshaped(x, dim);
    case 5:
    case 6:
      return transpose(x, join({{dim}, others}));
    case 7:
      return sliced(x, dim);
    case 8: {
      int64_t before = random.below(3);
      return padAlong(x, dim, before, random.below(3));
    }
    case 9:
      return concat({x, map(Function::Cos, {partnerOf(x)})}, dim);
    case 10:
      return reduce(static_cast<Reduction>(random.below(4)), map(Function::Sin, {x}), {dim});
    case 11: {
      Tensor centred = x - spread(mean(x, {dim}));
      return centred * spread(map(Function::Rsqrt, {mean(centred * centred, {dim}) + 0.1}));
    }
    case 12: {
      Tensor powers = map(Function::Exp, {x - spread(reduce(Reduction::Max, x, {dim}))});
      return powers / spread(reduce(Reduction::Sum, powers, {dim}));
    }
    case 13: {
      DimsRef batchDims = DimsRef(others).take_front(random.below(x.rank()));
      return map(Function::Tanh, {dot(x, partnerOf(x), batchDims, batchDims, {dim}, {dim})});
    }
    case 14: {
      Tensor table = random.below(2) ? x : parameter({random.between(4, 9), 2});
      return gather(table, labels, table.shape()[0] == batch && table.rank() > 1);
    }
    case 15:
      return x.shape()[0] == batch ? scatter(x, labels, random.below(2), 4) : x * 0.5;
    case 16: {
      Tensor draw = uniform(randomStream(b, fmt::format("drop{}", pool.size()), true), x.shape());
      return select(draw < 0.25, fullLike(x, 0), x);
    }
    case 17:
      return map(Function::Sin, {cumsum(x, dim)});
    case 18: {
      // Draws have no near ties, which rounding could order otherwise.
      Tensor keys = uniform(randomStream(b, "keys", true), x.shape());
      return gather(x, argsort(keys, random.below(2)), x.rank() - 1);
    }
    case 19:
      return x.rank() < 3 || form != RandomStep::Mixed ? withWeight(x) : convolved(x);
    case 20:
      return withExperts(x, dim);
    case 21:
      return x.rank() < 2 || form != RandomStep::Mixed ? withExperts(x, dim) : scanned(x);
    case 23:
    case 24:
      return x.rank() < 2 ? withWeight(x) : attended(x);
    case 25: {
      // A function of a masked mean, as in a Dice loss.
      Tensor mask = convert(iota(b, x.shape()) > 0, x.elementType()) + 0.5;
      Dims all = range(0, x.rank());
      Tensor mean = reduce(Reduction::Sum, x * x * mask, all) / reduce(Reduction::Sum, mask, all);
      return x * map(Function::Rsqrt, {mean + 0.1});
    }
    default:
      return x + map(Function::Sin, {convert(iota(b, x.shape()), x.elementType()) * 0.125});
    }
  }

  Tensor isStep(int64_t number) {
    return equal(runtimeScalar(b, "step", b.getI64Type()), integer(b, number));
  }

  /// A state that `refresh` replaces at one step of the two, or at neither. Returns its new value.
  Tensor refreshed(const std::string &name, DimsRef shape, function_ref<Tensor(Tensor)> refresh) {
    Tensor old = step.state(name, Role::Optimizer, shape);
    WriteOp::create(step.init, name, fullLike({step.init, old}, 0.5).value());
    Tensor value = refresh(old);
    if (random.below(3) == 0)
      value = when(isStep(random.between(1, 2)), map(Function::Sin, {value}),
                   random.below(2) ? old : value);
    Tensor isDue = isStep(random.between(1, 3));
    if (random.below(3) == 0)
      isDue = map(Function::And, {isKept, isDue});
    Tensor next = when(isDue, value, random.below(4) ? old : old * 0.5);
    write(name, next, old);
    return next;
  }

  /// Most writes are guarded, as they are in a step that may be dropped.
  void write(StringRef name, Tensor value, Tensor old) {
    const bool isGuarded = form != RandomStep::Mixed || random.below(8) > 0;
    WriteOp::create(b, name, (isGuarded ? select(isKept, value, old) : value).value());
  }

  /// Keeps a statistic of an activation, as a preconditioner does.
  void observe(Tensor x) {
    const Origin update = b.getOrigin();
    b.setOrigin(update.withPhase(Phase::Backward));
    Tensor sum = reduce(Reduction::Sum, map(Function::Sin, {x}), range(0, x.rank() - 1));
    Tensor seen = when(isStep(random.between(1, 2)), sum, fullLike(sum, 0));
    b.setOrigin(update);
    refreshed("optimizer/seen", seen.shape(), [&](Tensor old) { return old + seen; });
  }

  void update(Tensor loss) {
    SmallVector<Value> sources = llvm::to_vector_of<Value>(parameters);
    auto gradients = GradientOp::create(b, ValueRange(sources).getTypes(), loss.value(), sources);
    b.setOrigin(Origin(b.getUnknownLoc(), Phase::Update));
    Tensor squares = fullLike(loss, 1);
    for (Value gradient : gradients.getResults())
      squares = squares + reduce(Reduction::Sum, loss.wrap(gradient) * loss.wrap(gradient),
                                 range(0, typeOf(gradient).getRank()));
    OutputOp::create(b, "norm", squares.value());
    isKept = random.below(4) ? squares > 0 : isStep(1);
    if (form == RandomStep::Mixed)
      observe(pool[random.below(std::ssize(pool))]);
    for (auto [weight, gradient] : llvm::zip_equal(parameters, gradients.getResults())) {
      StringRef name = weight.value().getDefiningOp<ReadOp>().getState();
      std::string slot = fmt::format("optimizer/{}/momentum", name.str());
      Tensor old = step.state(slot, Role::Optimizer, weight.shape());
      Tensor momentum = old * 0.5 + loss.wrap(gradient) * map(Function::Rsqrt, {squares});
      WriteOp::create(step.init, slot, fullLike({step.init, old}, 0).value());
      WriteOp::create(b, slot, momentum.value());
      Tensor direction = momentum;
      if (form == RandomStep::Mixed && random.below(2))
        direction = direction * refreshed(slot + "_scale", weight.shape(), [&](Tensor scale) {
                      return map(Function::Cos,
                                 {scale + momentum + mean(momentum, range(0, momentum.rank()))});
                    });
      write(name, weight - direction * 0.25, weight);
    }
  }

  void pinSomeParameters() {
    for (StateOp state : step.module->getOps<StateOp>())
      for (StringRef axis : {dist::kTensorAxis, dist::kExpertAxis, dist::kDataAxis})
        if (state.getTrainable() && random.below(5) == 0)
          dist::pinDim(
              state, axis,
              random.between(dist::kNoDim, cast<ShapedType>(state.getType()).getRank() - 1));
  }

  RandomStep::Form form;
  Random random;
  int64_t batch;
  Step step;
  Builder &b;
  Tensor labels, isKept;
  std::vector<Tensor> pool, parameters;
};

} // namespace

RandomStep::RandomStep(uint64_t seed, Form form) { Generator(seed, form).generate(*this); }

CompileOptions randomLayout(uint64_t seed) {
  Random random(~seed);
  int64_t tensor = std::max<int64_t>(1, random.below(4));
  int64_t data = random.between(1, tensor == 1 ? 6 : 8 / tensor);
  auto divisor = [&] {
    Dims divisors = range(1, data + 1);
    llvm::erase_if(divisors, [&](int64_t ranks) { return data % ranks != 0; });
    return divisors[random.below(std::ssize(divisors))];
  };
  CompileOptions options{.parallel = {.data = data,
                                      .zero = random.below(4),
                                      .shardRanks = random.below(2) ? data : divisor(),
                                      .tensor = tensor,
                                      .expert = divisor()}};
  int64_t recompute = random.below(5);
  options.recomputeAll = recompute == 1;
  if (recompute == 2 || recompute == 3)
    options.recompute = {"Block"};
  if (recompute == 3)
    options.recomputeChunks = {{"Block", 2}};
  if (recompute == 4)
    options.recomputeLevel = static_cast<double>(random.below(4)) / 4;
  // Cut after autodiff, even a step that couples examples equals the whole batch.
  options.accumulate = random.below(2) ? 1 : random.between(2, 4);
  options.offloadOptimizer = random.below(3) == 0;
  options.offloadParameters = random.below(3) == 0;
  options.offloadActivations = random.below(3) == 0;
  return options;
}

Interpreter::Arrays interpretTwoSteps(ModuleOp module, const Interpreter::Arrays &inputs) {
  Interpreter interpreter(module);
  Interpreter::Scalars scalars = {{"seed", Number()}, {"step", Number::ofInteger(1)}};
  interpreter.run("init", {}, scalars);
  interpreter.run("train", inputs, scalars);
  scalars["step"] = Number::ofInteger(2);
  Interpreter::Arrays results = interpreter.run("train", inputs, scalars).outputs;
  results.merge(interpreter.state);
  return results;
}

} // namespace dtc::test
