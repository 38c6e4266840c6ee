#include "frontends/step/loss_scale.h"

#include "dialects/graph/graph.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

constexpr StringLiteral kScale = "optimizer/loss_scale", kGoodSteps = "optimizer/good_steps";

class LossScaler {
public:
  LossScaler(const Recipe &recipe, ModuleOp module)
      : recipe(recipe), init(ProgramOp::find(module, ProgramKind::Init)),
        train(ProgramOp::find(module, ProgramKind::Train)),
        gradient(*train.getOps<GradientOp>().begin()),
        update(Origin(UnknownLoc::get(module.getContext()), Phase::Update)),
        b(update, module.getContext()) {}

  std::vector<lang::Hyperparameter> run() {
    const Recipe::Train::LossScale &settings = recipe.train.lossScale;
    b.setInsertionPointToEnd(init.getBody());
    b.setOrigin(update.withPhase(Phase::Forward));
    declare(kScale, convert(setting("init_scale", settings.initScale), b.getF32Type()));
    declare(kGoodSteps, integer(b, 0));

    b.setInsertionPoint(gradient);
    b.setOrigin(originOf(gradient));
    Tensor scale = read(kScale, b.getF32Type()), loss(b, gradient.getLoss());
    Tensor inverse = 1 / scale;
    gradient.getLossMutable().set(loss * scale);

    b.setInsertionPointAfter(gradient);
    Tensor isFinite = unscaleGradients(inverse);
    dropUnless(isFinite);

    b.setInsertionPointToEnd(train.getBody());
    b.setOrigin(update);
    adapt(scale, isFinite);
    OutputOp::create(b, "loss_scale", scale.value());
    OutputOp::create(b, "skipped", convert(map(Function::Not, {isFinite}), b.getF32Type()).value());
    return std::move(hyperparameters);
  }

private:
  Tensor setting(StringRef name, double value) {
    std::string key = ("train.loss_scale." + name).str();
    hyperparameters.push_back({key, value, recipe.origin(key)});
    return runtimeScalar(b, key, b.getF64Type());
  }

  void declare(StringRef name, Tensor first) {
    graph::Builder declarations(Origin(b.getLoc()), init);
    StateOp::create(declarations, name, Role::Optimizer, first.type(), /*trainable=*/false,
                    /*aliases=*/ArrayAttr(), /*pieces=*/ArrayAttr());
    WriteOp::create(b, name, first.value());
  }

  Tensor read(StringRef name, Type elementType) {
    return {b, ReadOp::create(b, RankedTensorType::get({}, elementType), name)};
  }

  /// Returns whether all parameters' gradients are finite. Other sources are layers' outputs, whose
  /// gradients a preconditioner reads during the backward pass.
  Tensor unscaleGradients(Tensor inverse) {
    SmallVector<Tensor> terms;
    for (auto [source, scaled] : llvm::zip_equal(gradient.getSources(), gradient.getResults())) {
      bool isParameter = source.getDefiningOp<ReadOp>() != nullptr;
      b.setOrigin(isParameter ? update : originOf(source).withPhase(Phase::Backward));
      Tensor unscaled = Tensor(b, scaled) * inverse;
      scaled.replaceAllUsesExcept(unscaled, unscaled.value().getDefiningOp());
      // Times 0, a finite number is 0 and any other is NaN. Unlike a norm, the sum cannot overflow.
      if (isParameter)
        terms.push_back(reduce(Reduction::Sum, unscaled * 0.0, range(0, unscaled.rank())));
    }
    b.setOrigin(update);
    Tensor total = terms.front();
    for (Tensor term : llvm::drop_begin(terms))
      total = total + term;
    return equal(total, fullLike(total, 0));
  }

  /// A dropped step also refreshes no preconditioner, and fails none of the update's checks.
  void dropUnless(Tensor isFinite) {
    DenseMap<Value, Value> predicates;
    for (Operation &op : llvm::make_early_inc_range(*train.getBody())) {
      if (phaseOf(&op) != Phase::Update)
        continue;
      b.setInsertionPoint(&op);
      b.setOrigin(originOf(&op));
      if (auto condition = dyn_cast<WhenOp>(op)) {
        Value &both = predicates[condition.getPredicate()];
        if (!both)
          both = map(Function::And, {isFinite, {b, condition.getPredicate()}});
        condition.getPredicateMutable().set(both);
      } else if (auto check = dyn_cast<CheckOp>(op)) {
        check.getConditionMutable().set(
            map(Function::Or, {map(Function::Not, {isFinite}), {b, check.getCondition()}}));
      }
    }
    b.setInsertionPointToEnd(train.getBody());
    SymbolTable states(train->getParentOp());
    for (WriteOp write : llvm::to_vector(train.getOps<WriteOp>())) {
      if (states.lookup<StateOp>(write.getState()).getPerRow())
        continue;
      b.setOrigin(originOf(write).withPhase(Phase::Update));
      Tensor old(b, ReadOp::create(b, write.getValue().getType(), write.getStateAttr()));
      WriteOp::create(b, write.getStateAttr(),
                      select(isFinite, old.wrap(write.getValue()), old).value());
      write.erase();
    }
  }

  void adapt(Tensor scale, Tensor isFinite) {
    const Recipe::Train::LossScale &settings = recipe.train.lossScale;
    auto times = [&](Tensor factor) { return convert(scale * factor, b.getF32Type()); };
    Tensor grown = times(setting("growth_factor", settings.growthFactor));
    Tensor shrunk = times(setting("backoff_factor", settings.backoffFactor));
    Tensor interval = setting("growth_interval", static_cast<double>(settings.growthInterval));

    Tensor good = read(kGoodSteps, b.getI64Type()) + 1;
    Tensor isEarly = convert(good, b.getF64Type()) < interval;
    Tensor mayGrow = grown < std::numeric_limits<double>::infinity();
    WriteOp::create(
        b, kScale,
        select(isFinite, select(isEarly, scale, select(mayGrow, grown, scale)), shrunk).value());
    WriteOp::create(b, kGoodSteps,
                    select(map(Function::And, {isFinite, isEarly}), good, integer(b, 0)).value());
  }

  const Recipe &recipe;
  ProgramOp init, train;
  GradientOp gradient;
  Origin update;
  graph::Builder b;
  std::vector<lang::Hyperparameter> hyperparameters;
};

} // namespace

std::vector<lang::Hyperparameter> scaleLoss(const Recipe &recipe, ModuleOp module) {
  return LossScaler(recipe, module).run();
}

} // namespace dtc
