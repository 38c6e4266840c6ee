#pragma once

#include "dialects/graph/graph.h"

#include "mlir/IR/IRMapping.h"

namespace dtc::lang {

/// Gives a stand-in for the result of an op, or null to have the op copied.
using Substitute = llvm::function_ref<mlir::Value(mlir::Operation *)>;

/// Computes `value` again at `b`'s insertion point and location, by copying the ops behind it that
/// `copies` does not hold yet.
mlir::Value copyOps(graph::Builder &b, mlir::Value value, mlir::IRMapping &copies,
                    Substitute substitute);

} // namespace dtc::lang
