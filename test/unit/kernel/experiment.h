#pragma once

#include "dialects/graph/origin.h"

#include <random>

namespace dtc::test {

/// "cpu", unless DTC_TEST_TARGET names another.
const char *testedTarget();

/// A program under construction, whose every value is known from the ops' reference meanings. It is
/// then fused, compiled and run without the rest of the compiler or the runtime.
class Experiment {
public:
  explicit Experiment(uint64_t seed = 0);

  graph::Tensor input(const graph::Array &values);
  /// Whole numbers in [-bound, bound], on which sums and products are exact.
  graph::Tensor input(graph::DimsRef shape, mlir::Type type, int64_t bound = 4);
  /// Rounded to its type after every op.
  const graph::Array &expected(mlir::Value tensor);

  /// Every buffer ends at a page that must not be touched, results overwrite operands wherever that
  /// is allowed, and ranges are cut at random. Returns what became of `outputs`.
  std::vector<graph::Array> run(llvm::ArrayRef<graph::Tensor> outputs,
                                llvm::StringRef target = testedTarget());
  /// Runs, and requires each element to be within `tolerance` of the expected one, relative to it.
  void check(llvm::ArrayRef<graph::Tensor> outputs, double tolerance = 0,
             llvm::StringRef target = testedTarget());

  /// In [least, greatest].
  int64_t draw(int64_t least, int64_t greatest);

  graph::Builder b;

private:
  mlir::OwningOpRef<mlir::ModuleOp> module;
  std::mt19937_64 random;
  std::map<std::string, graph::Array> inputs;
  std::map<void *, graph::Array> known;
};

} // namespace dtc::test
