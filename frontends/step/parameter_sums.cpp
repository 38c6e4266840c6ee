#include "frontends/step/parameter_sums.h"

#include "frontends/lang/builtins/builtins.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

namespace dtc {
namespace {

using StandInOp = mlir::UnrealizedConversionCastOp;

} // namespace

ParameterSums::ParameterSums(lang::Interpreter &interpreter, graph::Builder &b,
                             llvm::StringLiteral function)
    : interpreter(interpreter), b(b), function(function), start(&b.getBlock()->back()) {
  lang::Scope &scope = *interpreter.heap.scope(nullptr);
  lang::define(interpreter.heap, scope, (function + "(name, x)").str(),
               [this](lang::Interpreter &, lang::Operands x) {
                 return addTerm(lang::expectString(x[0], "the name of a sum"), x[1]);
               });
  interpreter.setGlobal(function, *scope.find(function));
}

ParameterSums::~ParameterSums() { interpreter.setGlobal(function, {}); }

bool ParameterSums::isStandIn(mlir::Operation *op) { return mlir::isa<StandInOp>(op); }

lang::Value ParameterSums::addTerm(const std::string &name, const lang::Value &term) {
  graph::Tensor x = interpreter.tensor(term, "the term of a sum");
  if (x.builder().getBlock() != start->getBlock())
    throw lang::Error("{} cannot be under a condition that is decided at run time", function.str());
  Sum &sum = sums[name];
  if (!sum.standIn)
    sum.standIn = StandInOp::create(x.builder(), x.type(), mlir::ValueRange()).getResult(0);
  if (sum.standIn.getType() != x.type())
    throw lang::Error("the terms of the sum '{}' must have one type, but they are {} and {}", name,
                      x.wrap(sum.standIn).str(), x.str());
  sum.terms.push_back(x);
  return lang::Tensor{sum.standIn};
}

void ParameterSums::resolve() {
  if (sums.empty())
    return;
  for (Sum &sum : llvm::make_second_range(sums)) {
    b.setOrigin(graph::originOf(sum.standIn));
    graph::Tensor total(b, sum.terms.front());
    for (mlir::Value term : llvm::drop_begin(sum.terms))
      total = total + total.wrap(term);
    // One sum may be a term of another, which a use keeps up to date where a list would not.
    sum.standIn.getDefiningOp()->setOperands(
        graph::convert(total, graph::typeOf(sum.standIn).getElementType()).value());
  }
  mlir::Block *block = start->getBlock();
  if (!mlir::sortTopologically(block, {std::next(start->getIterator()), block->end()}))
    throw lang::Error("a sum of {} depends on itself; give each sum a name of its own",
                      function.str());
  for (Sum &sum : llvm::make_second_range(sums)) {
    mlir::Operation *standIn = sum.standIn.getDefiningOp();
    standIn->replaceAllUsesWith(standIn->getOperands());
    standIn->erase();
  }
  sums.clear();
}

} // namespace dtc
