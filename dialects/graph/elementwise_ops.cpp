// Ops that compute each element from its position, or from the same element of their operands.
#include "dialects/graph/functions.h"
#include "dialects/graph/graph.h"

using namespace mlir;

namespace dtc::graph {

//===--- graph.constant ---===//

LogicalResult ConstantOp::verify() {
  return isa<DenseIntOrFPElementsAttr>(getValue()) ? success() : emitOpError("needs a dense value");
}

std::vector<Array> ConstantOp::evaluate(ArrayRef<Array>) {
  return {Array(cast<DenseElementsAttr>(getValue()))};
}

//===--- graph.key ---===//

std::vector<Array> KeyOp::evaluate(ArrayRef<Array>) {
  Array result(typeOf(getResult()));
  result.elements.front() = Number::ofInteger(getHash());
  return {result};
}

//===--- graph.iota ---===//

std::vector<Array> IotaOp::evaluate(ArrayRef<Array>) {
  Array result(getType());
  for (auto [position, element] : llvm::enumerate(result.elements))
    element.integer = static_cast<int64_t>(position);
  return {result};
}

SmallVector<Factor, 4> IotaOp::getFactors() { return elementwiseFactors(getType().getShape(), 1); }

// As [outer, size, inner], the rank's element (o, s, i) is the whole's (o, rank * local + s, i).
Operation *IotaOp::localize(const Shard &shard) {
  Builder &b = shard.rank.builder();
  DimsRef shape = getType().getShape();
  int64_t inner = shard.part->stride * product(shape.drop_front(shard.part->dim + 1));
  int64_t run = shard.localSize * inner, outer = product(shape) / run;
  Tensor positions = Tensor(b, getResult()) + shard.rank * integer(b, run);
  if (outer > 1) {
    Tensor skipped = iota(b, {outer}) * integer(b, shard.part->size * inner - run);
    positions = positions + reshape(broadcast(skipped, {outer, run}, {0}), shape);
  }
  return positions.value().getDefiningOp();
}

//===--- graph.map ---===//

// One type stands for all where they are equal.
void MapOp::print(OpAsmPrinter &printer) {
  printer << ' ' << stringifyFunction(getFunction()) << '(' << getInputs() << ')';
  printer.printOptionalAttrDict((*this)->getAttrs(), {getFunctionAttrName()});
  printer << " : ";
  if (llvm::all_of(getOperandTypes(), [&](Type type) { return type == getType(); }))
    printer << getType();
  else
    printer.printFunctionalType(*this);
}

ParseResult MapOp::parse(OpAsmParser &parser, OperationState &state) {
  SMLoc start = parser.getCurrentLocation();
  StringRef name;
  SmallVector<OpAsmParser::UnresolvedOperand> inputs;
  Type type;
  if (parser.parseKeyword(&name) || parser.parseOperandList(inputs, AsmParser::Delimiter::Paren) ||
      parser.parseOptionalAttrDict(state.attributes) || parser.parseColonType(type))
    return failure();
  std::optional<Function> function = symbolizeFunction(name);
  if (!function)
    return parser.emitError(start) << "unknown function '" << name << "'";
  state.getOrAddProperties<Properties>().function =
      FunctionAttr::get(parser.getContext(), *function);
  if (auto signature = dyn_cast<FunctionType>(type)) {
    state.addTypes(signature.getResults());
    return parser.resolveOperands(inputs, signature.getInputs(), start, state.operands);
  }
  state.addTypes(type);
  return parser.resolveOperands(inputs, type, state.operands);
}

LogicalResult MapOp::verify() {
  const FunctionInfo &info = infoOf(getFunction());
  StringRef name = stringifyFunction(getFunction());
  if (getInputs().size() != info.arity)
    return emitOpError() << name << " takes " << info.arity << " operands";
  Type operandType = typeOf(getInputs().back()).getElementType();
  if (!accepts(info.signature, operandType))
    return emitOpError() << name << " does not take " << operandType;

  Type boolType = IntegerType::get(getContext(), 1);
  SmallVector<Type> expected(info.arity, getType().clone(operandType));
  if (info.signature == Signature::Select)
    expected.front() = getType().clone(boolType);
  if (!llvm::equal(getOperandTypes(), expected))
    return emitOpError() << name << " needs operands " << expected;
  Type resultType = info.signature == Signature::Comparison ? boolType : operandType;
  if (info.signature != Signature::Cast && getType().getElementType() != resultType)
    return emitOpError() << name << " gives " << resultType;
  return success();
}

std::vector<Array> MapOp::evaluate(ArrayRef<Array> arrays) {
  Array result(getType());
  Type operandType = arrays.back().type.getElementType();
  SmallVector<Number, 3> elements(arrays.size());
  for (size_t i = 0; i < result.elements.size(); ++i) {
    for (auto [element, array] : llvm::zip_equal(elements, arrays))
      element = array.elements[i];
    result.elements[i] = apply(getFunction(), elements, operandType, getType().getElementType());
  }
  return {result};
}

bool MapOp::passesGradientTo(unsigned) { return infoOf(getFunction()).vjp != nullptr; }

SmallVector<Value> MapOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool> wanted) {
  Tensor gradient(b, cotangents[0]);
  return forEachWanted(wanted, [&](unsigned operand) {
    auto inputs =
        llvm::map_to_vector(getInputs(), [&](Value input) { return gradient.wrap(input); });
    return infoOf(getFunction()).vjp(operand, inputs, gradient.wrap(getResult()), gradient);
  });
}

SmallVector<Factor, 4> MapOp::getFactors() {
  return elementwiseFactors(getType().getShape(), getNumOperands() + 1);
}

bool MapOp::carriesPendingSum(ArrayRef<bool> pending) {
  auto count = static_cast<size_t>(llvm::count(pending, true));
  // A mask is linear in what it lets through.
  if (getFunction() == Function::Select)
    return count == 1 && pending[1] && matchSplat(getInputs()[2]) == Number();
  switch (infoOf(getFunction()).linearity) {
  case Linearity::None:
    return false;
  case Linearity::AllTogether:
    return count == pending.size();
  case Linearity::EachAlone:
    return count == 1;
  case Linearity::First:
    return count == 1 && pending.front();
  }
  llvm_unreachable("unknown linearity");
}

int64_t MapOp::getFlops() {
  return isa<FloatType>(getType().getElementType()) ? getType().getNumElements() : 0;
}

namespace {

/// f(constants) => constant
Value foldConstants(MapOp op, Builder &b) {
  SmallVector<Number, 3> elements;
  for (Value input : op.getInputs()) {
    std::optional<Number> element = matchSplat(input);
    if (!element)
      return {};
    elements.push_back(*element);
  }
  Type type = op.getType().getElementType();
  Number result =
      apply(op.getFunction(), elements, typeOf(op.getInputs().back()).getElementType(), type);
  return broadcastTo(constant(b, result, type), op.getType().getShape());
}

/// x + 0, x * 1, select(true, x, y) and the like => x. Not x * 0, which must keep a NaN.
Value dropIdentity(MapOp op, Builder &) {
  auto is = [&](unsigned operand, double number) {
    Value input = op.getOperand(operand);
    return matchSplat(input) == Number::of(number, typeOf(input).getElementType());
  };
  auto otherThan = [&](double identity) -> Value {
    return is(1, identity) ? op.getOperand(0) : is(0, identity) ? op.getOperand(1) : Value();
  };
  switch (op.getFunction()) {
  case Function::Add:
    return otherThan(0);
  case Function::Mul:
    return otherThan(1);
  case Function::Sub:
    return is(1, 0) ? op.getOperand(0) : Value();
  case Function::Div:
  case Function::Pow:
    return is(1, 1) ? op.getOperand(0) : Value();
  case Function::Select:
    return is(0, 1) ? op.getOperand(1) : is(0, 0) ? op.getOperand(2) : Value();
  case Function::Cast:
    return op.getOperand(0).getType() == op.getType() ? op.getOperand(0) : Value();
  default:
    return {};
  }
}

/// pow(x, 2) => x * x, and likewise for the other exponents that have a cheaper form.
Value expandPower(MapOp op, Builder &b) {
  std::optional<Number> exponent = matchSplat(op.getInputs().back());
  if (op.getFunction() != Function::Pow || !exponent)
    return {};
  Tensor x(b, op.getOperand(0));
  if (exponent->real == 2)
    return x * x;
  if (exponent->real == 3)
    return x * x * x;
  if (exponent->real == -1)
    return 1 / x;
  if (std::abs(exponent->real) == 0.5)
    return map(exponent->real > 0 ? Function::Sqrt : Function::Rsqrt, {x});
  return {};
}

/// f(broadcast(x), broadcast(y)) => broadcast(f(x, y)), over the dimensions that any operand has.
Value hoistAboveBroadcasts(MapOp op, Builder &b) {
  Dims kept;
  for (Value input : op.getInputs()) {
    auto repeated = input.getDefiningOp<BroadcastOp>();
    if (!repeated)
      return {};
    llvm::append_range(kept, repeated.getDims());
  }
  llvm::sort(kept);
  kept.erase(llvm::unique(kept), kept.end());
  if (std::ssize(kept) == op.getType().getRank())
    return {};

  Dims shape = pick(op.getType().getShape(), kept);
  SmallVector<Value> inputs;
  for (Value input : op.getInputs()) {
    auto repeated = input.getDefiningOp<BroadcastOp>();
    Dims dims;
    for (int64_t dim : repeated.getDims())
      dims.push_back(llvm::find(kept, dim) - kept.begin());
    inputs.push_back(broadcast({b, repeated.getInput()}, shape, dims));
  }
  Value small = MapOp::create(b, op.getType().clone(shape), op.getFunction(), inputs);
  return broadcast({b, small}, op.getType().getShape(), kept);
}

} // namespace

LogicalResult MapOp::canonicalize(MapOp op, PatternRewriter &rewriter) {
  Builder b(originOf(op), rewriter);
  for (auto rewrite : {foldConstants, dropIdentity, hoistAboveBroadcasts, expandPower}) {
    if (Value simpler = rewrite(op, b)) {
      rewriter.replaceOp(op, simpler);
      return success();
    }
  }
  return failure();
}

//===--- graph.barrier and graph.layer ---===//

std::vector<Array> BarrierOp::evaluate(ArrayRef<Array> arrays) { return {arrays.front()}; }

SmallVector<Value> BarrierOp::vjp(Builder &, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  return {cotangents[0]};
}

SmallVector<Factor, 4> BarrierOp::getFactors() {
  return elementwiseFactors(getType().getShape(), 2);
}

std::vector<Array> LayerOp::evaluate(ArrayRef<Array> arrays) { return {arrays.front()}; }

SmallVector<Value> LayerOp::vjp(Builder &, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  return {cotangents[0]};
}

SmallVector<Factor, 4> LayerOp::getFactors() {
  SmallVector<Factor, 4> factors = elementwiseFactors(getType().getShape(), 1);
  for (Factor &factor : factors)
    factor.uses.push_back({2, factor.uses.front().first});
  return factors;
}

} // namespace dtc::graph
