// Seeded random training steps, and layouts to run them under.
#pragma once

#include "compiler/pipeline.h"
#include "test/unit/compiler/graph_test_support.h"

namespace dtc::test {

/// A model of random primitives on awkward sizes, trained by clipped SGD with momentum. Its ops pay
/// no regard to the batch: they fold it into other dimensions, cut it, and mix its rows. Some
/// of its parameters are pinned to splits that suit nothing.
struct RandomStep {
  /// A stack has one random block many times over, without the convolutions and scans that would
  /// keep it out of a function. In a flat stack the ops name no module, so none is outlined.
  enum Form : unsigned char { Mixed, Stack, FlatStack };

  explicit RandomStep(uint64_t seed, Form form = Mixed);

  mlir::OwningOpRef<mlir::ModuleOp> module;
  Interpreter::Arrays inputs;
};

CompileOptions randomLayout(uint64_t seed);

/// The outputs and the state after "init" and two steps.
Interpreter::Arrays interpretTwoSteps(mlir::ModuleOp module, const Interpreter::Arrays &inputs);

} // namespace dtc::test
