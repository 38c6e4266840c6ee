// Models spell GELU in many ways, and autodiff spells its gradient in yet others. So a formula is
// recognised by its values and not by its ops. That is sound for formulas made of smooth functions
// alone, which cannot agree with GELU at many points and differ from it in between.
#include "compiler/fusion/libraries/activation.h"

#include "compiler/fusion/fusible.h"
#include "compiler/fusion/libraries/epilogue.h"
#include "compiler/fusion/libraries/splat.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/functions.h"

#include <numbers>

using namespace mlir;

namespace dtc::fusion {

using namespace graph;
using kernel::Activation;

namespace {

/// No spelling of GELU and its gradient has more.
constexpr size_t kMostOps = 64;

bool isMap(Operation *op, ArrayRef<Function> functions) {
  auto map = dyn_cast<MapOp>(op);
  return map && llvm::is_contained(functions, map.getFunction());
}

bool isSmooth(Operation *op) {
  using enum Function;
  return isMap(op, {Add, Sub, Mul, Div, Neg, Tanh, Logistic});
}

/// GELU's value and slope.
std::pair<double, double> geluAt(double x) {
  constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi, kCubic = 0.044715;
  const double t = std::tanh(kScale * (x + kCubic * x * x * x));
  return {x * (1 + t) / 2, (1 + t + x * (1 - t * t) * kScale * (1 + 3 * kCubic * x * x)) / 2};
}

double evaluate(const FoundActivation &found, ArrayRef<double> inputs) {
  DenseMap<Value, Number> values;
  for (auto [input, value] : llvm::zip(found.inputs, inputs))
    values[input] = Number::ofReal(value);
  Type type = Float64Type::get(found.result().getContext());
  for (Operation *op : found.ops) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return values.contains(operand) ? values.at(operand) : *splatOf(operand);
    });
    values[op->getResult(0)] = apply(cast<MapOp>(op).getFunction(), operands, type, type);
  }
  return values.at(found.result()).real;
}

bool hasValuesOfItsKind(const FoundActivation &found) {
  // The constants are rounded to f32. GELU in its exact form is further off by three orders.
  constexpr double kTolerance = 1e-6;
  for (int point = -40; point <= 40; ++point) {
    const double x = std::sinh(point / 4.0), gradient = std::cos(point);
    const auto [value, slope] = geluAt(x);
    const double expected = found.kind == Activation::Gelu ? value : gradient * slope;
    if (!(std::abs(evaluate(found, {x, gradient}) - expected) <=
          kTolerance * std::max(1.0, std::abs(expected))))
      return false;
  }
  return true;
}

/// Whether the value is a 16-bit result of another kernel, widened.
bool isWidenedResult(Value value) {
  if (!isWidening(value.getDefiningOp()))
    return false;
  do
    value = value.getDefiningOp()->getOperand(0);
  while (value.getDefiningOp<ReshapeOp>());
  return !isFusible(value.getDefiningOp());
}

/// Adds the ops that compute `value` from the inputs. One more input may turn up on the way.
bool collect(Value value, FoundActivation &found, size_t depth = 0) {
  Operation *op = value.getDefiningOp();
  if (llvm::is_contained(found.inputs, value) || llvm::is_contained(found.ops, op) ||
      splatOf(value))
    return true;
  if (found.inputs.size() == 1 && isWidenedResult(value)) {
    found.inputs.insert(found.inputs.begin(), value);
    return true;
  }
  if (!isSmooth(op) || depth + found.ops.size() > kMostOps ||
      !llvm::all_of(op->getOperands(), [&](Value x) { return collect(x, found, depth + 1); }))
    return false;
  found.ops.push_back(op);
  return true;
}

/// Whether the op rounds to the product's type, for a reader that needs it stored.
bool storesResultOf(Operation *op, Value matrix) {
  return isNarrowing(op) &&
         typeOf(op->getResult(0)).getElementType() == typeOf(matrix).getElementType() &&
         isNeededInMemory(op->getResult(0));
}

/// Whether nothing but the formula reads `value`, or what the formula makes of it before its end.
bool staysInside(Value value, const FoundActivation &found) {
  return value == found.ops.back()->getOperand(0) ||
         llvm::all_of(value.getUsers(), [&](Operation *user) {
           return llvm::is_contained(found.ops, user) && staysInside(user->getResult(0), found);
         });
}

std::optional<FoundActivation> findGelu(Value matrix, Value x, Value bias) {
  SetVector<Value> reached;
  reached.insert(x);
  for (size_t next = 0; next < reached.size() && next < kMostOps; ++next) {
    const Value value = reached[next];
    for (Operation *user : value.getUsers()) {
      if (isSmooth(user))
        reached.insert(user->getResult(0));
      FoundActivation found{Activation::Gelu, {x}, {}, bias};
      if (!storesResultOf(user, matrix) || !collect(value, found))
        continue;
      found.ops.push_back(user);
      if (found.inputs.size() == 2) {
        found.kind = Activation::GeluGradient;
        Value stored = found.inputs.front().getDefiningOp()->getOperand(0);
        if (bias || stored.getType() != found.result().getType() || !staysInside(x, found))
          continue;
      }
      if (hasValuesOfItsKind(found))
        return found;
    }
  }
  return std::nullopt;
}

/// select(x <= 0, 0, x). Its gradient needs only the comparison, which the result answers as well.
std::optional<FoundActivation> findRelu(Value matrix, Value x, Value bias) {
  auto isTest = [&](Operation *op) {
    return isMap(op, Function::Le) && splatOf(op->getOperand(1)) == Number();
  };
  std::optional<FoundActivation> found;
  for (Operation *user : llvm::make_filter_range(x.getUsers(), std::not_fn(isTest))) {
    if (!isMap(user, Function::Select) || splatOf(user->getOperand(1)) != Number())
      return std::nullopt;
    Operation *test = user->getOperand(0).getDefiningOp();
    if (!isTest(test) || test->getOperand(0) != x)
      return std::nullopt;
    for (Operation *reader : user->getUsers())
      if (storesResultOf(reader, matrix))
        found = FoundActivation{Activation::Relu, {x}, {test, user, reader}, bias};
  }
  return found;
}

} // namespace

std::optional<FoundActivation> findActivation(Value matrix, int64_t columns) {
  const Epilogue bias = matchBias(matrix, columns);
  const Value x = throughReshapesAndWidenings(bias.sum ? bias.sum : matrix);
  // Whatever recomputes the activation from a kept `x` must get the bits of the first time.
  if (!isHalf(matrix) || !isF32(x) || !llvm::all_of(x.getUsers(), llvm::IsaPred<MapOp>))
    return std::nullopt;
  std::optional<FoundActivation> relu = findRelu(matrix, x, bias.values);
  return relu ? relu : findGelu(matrix, x, bias.values);
}

OwningOpRef<kernel::LoopsOp> buildUnfused(const FoundActivation &activation) {
  Value result = activation.result();
  Builder b(Origin(UnknownLoc::get(result.getContext())), result.getContext());
  const int64_t anySize = kernel::LoopsOp::kAnySize, step = 1;
  auto loops = kernel::LoopsOp::create(b, stringifyActivation(activation.kind), DimsRef(anySize),
                                       DimsRef(), std::ssize(activation.inputs));
  b.setInsertionPointToEnd(&loops.getCode().emplaceBlock());
  auto addBuffer = [&] {
    return loops.getBody()->addArgument(
        MemRefType::get(ShapedType::kDynamic, typeOf(result).getElementType()), b.getLoc());
  };

  DenseMap<Value, Value> scalars;
  for (Value input : activation.inputs) {
    Value stored = kernel::LoadOp::create(b, addBuffer(), 0, DimsRef(step), Value(), Value());
    scalars[input] = kernel::ApplyOp::create(b, b.getF32Type(), Function::Cast, ValueRange(stored));
  }
  for (Operation *op : activation.ops) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) -> Value {
      if (scalars.contains(operand))
        return scalars.at(operand);
      return kernel::ConstantOp::create(b, b.getF32FloatAttr(splatOf(operand)->real));
    });
    Value own = op->getResult(0);
    scalars[own] = kernel::ApplyOp::create(b, typeOf(own).getElementType(),
                                           cast<MapOp>(op).getFunction(), operands);
  }
  kernel::StoreOp::create(b, scalars.at(result), addBuffer(), 0, DimsRef(step));
  return loops;
}

void useActivated(const FoundActivation &activation, kernel::CallOp call) {
  Builder b(originOf(call), call->getNextNode());
  // What else is read in f32 now comes from memory: the input of ReLU or GELU, by the backward
  // pass; or the gradient, by the sum that gives the bias's.
  Value wide = activation.kind == Activation::GeluGradient ? activation.ops.back()->getOperand(0)
                                                           : activation.inputs.front();
  wide.replaceAllUsesWith(convert({b, call.getResult(0)}, b.getF32Type()));
  activation.result().replaceAllUsesWith(call.getResults().back());
}

} // namespace dtc::fusion
