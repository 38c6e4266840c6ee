#include "test/unit/compiler/graph_test_support.h"

#include "compiler/pipeline.h"

using namespace mlir;

namespace dtc::test {

using namespace graph;

Array Random::array(RankedTensorType type, double least, double most) {
  Array result(type);
  for (Number &element : result.elements)
    element = isa<FloatType>(type.getElementType()) ? Number::ofReal(real(least, most))
                                                    : Number::ofInteger(below(7));
  return result;
}

MLIRContext &context() {
  static MLIRContext shared(dialectRegistry(), MLIRContext::Threading::DISABLED);
  shared.loadAllAvailableDialects();
  return shared;
}

Step::Step(int64_t batchSize)
    : module(ModuleOp::create(UnknownLoc::get(&context()))), init(originOf(*module), &context()),
      train(init) {
  auto b = Builder::atBlockEnd(originOf(*module), module->getBody());
  init.setInsertionPointToEnd(ProgramOp::create(b, ProgramKind::Init, 0).getBody());
  train.setInsertionPointToEnd(ProgramOp::create(b, ProgramKind::Train, batchSize).getBody());
}

Tensor Step::input(StringRef name, DimsRef shape, Type elementType) {
  return {train, InputOp::create(train, RankedTensorType::get(shape, elementType), name)};
}

Tensor Step::state(StringRef name, Role role, DimsRef shape) {
  Builder b(originOf(*module), ProgramOp::find(*module, ProgramKind::Init));
  auto type = RankedTensorType::get(shape, b.getF32Type());
  StateOp::create(b, name, role, type, /*trainable=*/role == Role::Parameter, nullptr, nullptr);
  return {train, ReadOp::create(train, type, name)};
}

testing::AssertionResult areClose(const Interpreter::Arrays &actual,
                                  const Interpreter::Arrays &expected, double tolerance) {
  for (const auto &[name, wanted] : expected) {
    if (!actual.contains(name) || actual.at(name).type != wanted.type)
      return testing::AssertionFailure() << name << " is missing, or has another type";
    double scale = 1;
    for (Number element : wanted.elements)
      scale = std::max(scale, 1 + std::abs(element.real));
    for (auto [i, found, right] : llvm::enumerate(actual.at(name).elements, wanted.elements))
      if (found.integer != right.integer ||
          !(std::abs(found.real - right.real) <= tolerance * scale))
        return testing::AssertionFailure()
               << name << "[" << i << "] is " << found.real << ", not " << right.real;
  }
  return testing::AssertionSuccess();
}

} // namespace dtc::test
