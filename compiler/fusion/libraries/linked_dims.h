// Which dimensions of a program's tensors must grow together when one of them is padded.
//
// An op is *paddable* if it could work on padded tensors, and that would spare a copy. Each index
// that runs through its operands and results in step is an *axis*. Where one paddable op reads
// another, their axes along each dimension of that tensor are one. In
//
//     logits = dot(x, w)    p = softmax(logits)    dx = dot(p, w)    dw = dot(p, x)
//
// the vocabulary is one axis, from the three products through all ops of the softmax.
#pragma once

#include "dialects/graph/graph.h"

#include "llvm/ADT/IntEqClasses.h"

namespace dtc::fusion {

class LinkedDims {
public:
  /// The axis of each dimension of a tensor, or kFixed where its op needs the true size.
  using Axes = graph::Dims;
  static constexpr int64_t kFixed = -1;

  /// The program has no unused ops. `isPaddable` says which of its products may be padded.
  LinkedDims(graph::ProgramOp program, llvm::function_ref<bool(graph::DotOp)> isPaddable);

  /// Both are empty unless the op is paddable in that operand or result.
  Axes axesOf(mlir::OpOperand &use) const { return merged(uses.lookup(&use)); }
  Axes axesOf(mlir::Value result) const { return merged(results.lookup(result)); }

private:
  Axes merged(Axes axes) const;
  int64_t newAxis();
  Axes newAxes(mlir::Value tensor);

  void visit(mlir::Block &code, llvm::function_ref<bool(graph::DotOp)> isPaddable);
  bool sparesCopy(mlir::Operation *op) const;
  void addFactors(mlir::Operation *op);
  void addReshape(graph::ReshapeOp reshape);
  void addCarried(graph::LoopOp loop);
  void addArgument(graph::ArgumentOp argument);
  void noteOperandsOf(mlir::Operation *op);
  int64_t axisThatGives(mlir::Value tensor, int64_t dim) const;

  llvm::DenseMap<mlir::OpOperand *, Axes> uses;
  llvm::DenseMap<mlir::Value, Axes> results;
  llvm::IntEqClasses classes;
  int64_t numAxes = 0;
  /// Tensors that an paddable op reads, and those that must be in memory without padding.
  llvm::DenseSet<mlir::Value> wanted, dense;
};

} // namespace dtc::fusion
