// Differentiates functions. Each gets one more stage, its backward pass, and is differentiated once
// however many calls it has. What that stage needs of the forward pass is simply a value of the
// body.
//
//   %h0, %x = graph.enter                        %h0, %x = graph.enter
//   %y = %x * %w                                 %y = %x * %w
//   %h1, %loss = graph.suspend %h0 (%y)    =>    %hb, %dy = graph.suspend %h0 (%y)
//   %g = graph.gradient %loss wrt %w             %dx = %dy * %w
//   ... the update ...                           %g = %dy * %x
//                                                %h1 = graph.suspend %hb (%dx)
//                                                ... the update ...
#pragma once

#include "compiler/autodiff/reverse_sweep.h"
#include "dialects/graph/calls.h"

namespace dtc {

class BackwardStages {
public:
  /// `varied` holds the sources of the gradients, and gets all that depends on them, in the
  /// `forward` ops of the program and in the functions that those call.
  BackwardStages(llvm::ArrayRef<mlir::Operation *> forward, mlir::Value loss,
                 llvm::DenseSet<mlir::Value> &varied);

  /// Adds the stage to each function that the gradient of the loss reaches, and replaces the
  /// results of those `gradients` that stand in functions.
  void addToFunctions(llvm::ArrayRef<graph::GradientOp> gradients, const ReverseSweep::Rule &rule);
  /// The VJP of a call: it calls the backward stage, and returns the gradient of each operand.
  llvm::SmallVector<mlir::Value> callBackward(graph::Builder &b, graph::CallOp forward,
                                              llvm::ArrayRef<mlir::Value> cotangents);
  /// Every block runs every stage, even one whose results turn out not to matter to the loss.
  void callRemaining(graph::Builder &b);

private:
  /// The numbers of the first stage's results that get a gradient, and of its operands that give
  /// one.
  struct Signature {
    llvm::SmallVector<unsigned> results, operands;
  };

  void spreadThrough(graph::CallOp call);
  void findReached(mlir::Value loss);
  void addStage(graph::FuncOp function, llvm::ArrayRef<graph::GradientOp> gradients,
                const ReverseSweep::Rule &rule);

  llvm::DenseSet<mlir::Value> &varied;
  llvm::SetVector<graph::CallOp> waiting;
  llvm::DenseSet<mlir::Operation *> visited;
  /// The operands of suspends at which a gradient arrives from the caller.
  llvm::DenseSet<mlir::OpOperand *> reached;
  llvm::DenseMap<mlir::Operation *, Signature> signatures;
};

} // namespace dtc
