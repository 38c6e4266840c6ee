// A slow, obvious interpreter of the graph dialect in f64: the oracle that the passes, the code
// generator and the runtime are tested against.
#pragma once

#include "dialects/dist/dist.h"

#include <map>

namespace dtc {

/// Runs a module from any stage before fusion, except that it knows no graph.gradient. The ranks of
/// a partitioned module run in lockstep, with NaN in all padding. Arrays going in and out are
/// whole.
class Interpreter {
public:
  using Arrays = std::map<std::string, graph::Array>;
  using Scalars = std::map<std::string, graph::Number>;

  struct Results {
    Arrays outputs;
    /// Of each graph.status.
    std::vector<int64_t> verdicts;
  };

  /// All state starts as zeros.
  explicit Interpreter(mlir::ModuleOp module);

  /// Throws a std::logic_error for a missing argument, for a graph.check that does not hold, and if
  /// ranks disagree about what they all should hold.
  Results run(llvm::StringRef program, const Arrays &inputs = {}, const Scalars &scalars = {});

  Arrays state;

private:
  mlir::ModuleOp module;
};

} // namespace dtc
