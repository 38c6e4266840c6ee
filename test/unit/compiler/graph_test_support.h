// What the compiler's tests share: a module to build in, and ways to fill and compare arrays.
#pragma once

#include "compiler/interpreter/interpreter.h"

#include <gtest/gtest.h>
#include <random>

namespace dtc::test {

/// Gives the same numbers with every standard library, which its distributions do not.
class Random {
public:
  explicit Random(uint64_t seed) : engine(seed) {}

  /// From `least` through `most`.
  int64_t between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(engine() % (most - least + 1));
  }
  int64_t below(int64_t end) { return between(0, end - 1); }
  /// An f32 in [least, most).
  double real(double least, double most) {
    return static_cast<float>(least +
                              (most - least) * static_cast<double>(engine() >> 11) * 0x1p-53);
  }
  /// Floats lie in [least, most), and integers in [0, 7).
  graph::Array array(mlir::RankedTensorType type, double least = -1, double most = 1);

private:
  std::mt19937_64 engine;
};

/// One context for all of a test program.
mlir::MLIRContext &context();

/// A module with empty programs "init" and "train", and a builder at the end of each.
struct Step {
  explicit Step(int64_t batchSize);

  graph::Tensor input(llvm::StringRef name, graph::DimsRef shape, mlir::Type elementType);
  /// Declares the state, and reads it in "train".
  graph::Tensor state(llvm::StringRef name, graph::Role role, graph::DimsRef shape);

  mlir::OwningOpRef<mlir::ModuleOp> module;
  graph::Builder init, train;
};

/// Whether each float is within `tolerance` times 1 + the array's largest magnitude.
testing::AssertionResult areClose(const Interpreter::Arrays &actual,
                                  const Interpreter::Arrays &expected, double tolerance);

} // namespace dtc::test
