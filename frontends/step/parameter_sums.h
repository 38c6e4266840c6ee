// `sum_over_parameters(name, x)`: how code that runs once for each parameter sees all of them.
#pragma once

#include "frontends/lang/eval/interpreter.h"

namespace dtc {

/// A call gives a stand-in, since the later parameters' terms do not exist yet.
class ParameterSums {
public:
  /// Defines the function, under the name `function`, for the ops that `b` builds from now on.
  ParameterSums(lang::Interpreter &interpreter, graph::Builder &b, llvm::StringLiteral function);
  ParameterSums(const ParameterSums &) = delete;
  ParameterSums &operator=(const ParameterSums &) = delete;
  ~ParameterSums();

  /// Replaces the stand-ins with the sums, and reorders the ops so that all terms come first.
  void resolve();

  static bool isStandIn(mlir::Operation *op);

private:
  struct Sum {
    mlir::Value standIn;
    std::vector<mlir::Value> terms;
  };

  lang::Value addTerm(const std::string &name, const lang::Value &term);

  lang::Interpreter &interpreter;
  graph::Builder &b;
  llvm::StringLiteral function;
  /// The last op before those that may be reordered.
  mlir::Operation *start;
  llvm::MapVector<std::string, Sum, std::map<std::string, unsigned>> sums;
};

} // namespace dtc
