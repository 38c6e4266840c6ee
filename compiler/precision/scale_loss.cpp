// Dynamic loss scaling, which keeps f16 gradients within their type's range.
//
//   %g = gradient %loss wrt %w         %scale = read @loss_scale
//   write @w, %w - %g             =>   %g = (gradient %loss * %scale wrt %w) / %scale
//                                      %finite = sum(%g * 0) == 0
//                                      write @w, %w - %g if %finite
//                                      write @loss_scale, %finite ? grown or the same : shrunk
#include "compiler/precision/passes.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SCALELOSS
#include "compiler/precision/passes.h.inc"

namespace {

using namespace graph;

class LossScaler {
public:
  /// The names of the new states begin with `statePrefix`, and those of the scalars that hold the
  /// settings with `settingPrefix`.
  LossScaler(ProgramOp init, GradientOp gradient, StringRef statePrefix, StringRef settingPrefix)
      : init(init), train(gradient->getParentOfType<ProgramOp>()), gradient(gradient),
        scaleName((statePrefix + "loss_scale").str()),
        goodStepsName((statePrefix + "good_steps").str()), settingPrefix(settingPrefix),
        update(originOf(train).withPhase(Phase::Update)), b(update, init.getContext()) {}

  void run() {
    b.setInsertionPointToEnd(init.getBody());
    b.setOrigin(originOf(init));
    declare(scaleName, convert(setting("init_scale"), b.getF32Type()));
    declare(goodStepsName, integer(b, 0));

    b.setInsertionPoint(gradient);
    b.setOrigin(originOf(gradient));
    Tensor scale = read(scaleName, b.getF32Type()), loss(b, gradient.getLoss());
    Tensor inverse = 1 / scale;
    gradient.getLossMutable().set(loss * scale);

    b.setInsertionPointAfter(gradient);
    Tensor isFinite = unscaleGradients(inverse);
    skipWorkUnless(isFinite);

    b.setInsertionPointToEnd(train.getBody());
    b.setOrigin(update);
    // The data goes on after a skipped step, and so does the state that follows its rows.
    SymbolTable states(train->getParentOp());
    auto writes = llvm::filter_to_vector(train.getOps<WriteOp>(), [&](WriteOp write) {
      return !states.lookup<StateOp>(write.getState()).getPerRow();
    });
    makeConditional(writes, isFinite);
    adapt(scale, isFinite);
    OutputOp::create(b, "loss_scale", scale.value());
    OutputOp::create(b, "skipped", convert(map(Function::Not, {isFinite}), b.getF32Type()).value());
  }

private:
  Tensor setting(StringRef name) {
    return runtimeScalar(b, (settingPrefix + name).str(), b.getF64Type());
  }

  void declare(StringRef name, Tensor first) {
    OpBuilder declarations(*init->getBlock()->getOps<ProgramOp>().begin());
    StateOp::create(declarations, b.getLoc(), name, Role::Optimizer, first.type());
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
    Tensor total = terms.empty() ? constant(b, 0.0, b.getF32Type()) : terms.front();
    for (size_t i = 1; i < terms.size(); ++i)
      total = total + terms[i];
    return equal(total, fullLike(total, 0));
  }

  /// A skipped step also refreshes no preconditioner, and fails none of the update's checks.
  void skipWorkUnless(Tensor isFinite) {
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
  }

  /// The scale shrinks after an overflow, and grows after enough steps without one.
  void adapt(Tensor scale, Tensor isFinite) {
    auto times = [&](Tensor factor) { return convert(scale * factor, b.getF32Type()); };
    Tensor grown = times(setting("growth_factor"));
    Tensor shrunk = times(setting("backoff_factor"));
    Tensor interval = setting("growth_interval");

    Tensor good = read(goodStepsName, b.getI64Type()) + 1;
    Tensor isEarly = convert(good, b.getF64Type()) < interval;
    Tensor mayGrow = grown < std::numeric_limits<double>::infinity();
    WriteOp::create(
        b, scaleName,
        select(isFinite, select(isEarly, scale, select(mayGrow, grown, scale)), shrunk).value());
    WriteOp::create(b, goodStepsName,
                    select(map(Function::And, {isFinite, isEarly}), good, integer(b, 0)).value());
  }

  ProgramOp init, train;
  GradientOp gradient;
  std::string scaleName, goodStepsName;
  StringRef settingPrefix;
  Origin update;
  graph::Builder b;
};

struct ScaleLoss : impl::ScaleLossBase<ScaleLoss> {
  using ScaleLossBase::ScaleLossBase;

  void runOnOperation() override {
    ProgramOp init = ProgramOp::find(getOperation(), ProgramKind::Init);
    const SmallVector<ProgramOp> programs = programsOf(getOperation(), ProgramKind::Train);
    for (ProgramOp train : programs) {
      auto gradients = train.getOps<GradientOp>();
      if (!init || !llvm::hasSingleElement(gradients)) {
        train.emitOpError("needs one graph.gradient, and an init program, for its loss scale");
        return signalPassFailure();
      }
      std::string statePrefix = "optimizer/";
      if (programs.size() > 1)
        statePrefix += train.getName().str() + "/";
      LossScaler(init, *gradients.begin(), statePrefix, settings.getValue()).run();
    }
  }
};

} // namespace
} // namespace dtc
