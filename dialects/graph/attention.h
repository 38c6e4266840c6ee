// Attention as one op, and the formulas that it stands for.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// The operands and attributes that graph.attention and its gradient share.
struct Attention {
  template <typename Op>
  static Attention of(Op op) {
    return {.query = op.getQuery(),
            .key = op.getKey(),
            .value = op.getValue(),
            .mask = op.getMask(),
            .counters = op.getCounters(),
            .seed = op.getSeed(),
            .scale = op.getScale().convertToDouble(),
            .isCausal = op.getCausal(),
            .dropout = op.getDropout().convertToDouble()};
  }

  DimsRef batch() const { return shapeOf(query).drop_back(2); }
  int64_t queries() const { return shapeOf(query).drop_back().back(); }
  int64_t keys() const { return shapeOf(key).drop_back().back(); }
  /// Of the scores and the statistics.
  mlir::Type wideType() const;
  /// What dropout multiplies the weights that it keeps by.
  double keptFactor() const { return dropout < 1 ? 1 / (1 - dropout) : 0; }

  /// Broadcasts the operands' leading dimensions, and returns the output. Dropout draws from
  /// `stream` as `uniform` does.
  Tensor build(Builder &b, mlir::Value stream = {}) const;

  mlir::Value query, key, value, mask, counters, seed;
  double scale = 1;
  bool isCausal = false;
  double dropout = 0;
};

/// The formulas for the queries [first, first + count), in simpler primitives. Under a causal mask
/// they cover only the keys that those queries see. Tensors that are passed in are whole.
class AttentionRows {
public:
  AttentionRows(Builder &b, const Attention &attention, int64_t first, int64_t count);

  /// These rows of the output and of the statistics.
  std::array<Tensor, 2> forward() const;

  struct Gradients {
    /// These rows of the gradients, in the wide type.
    Tensor ofScores, ofQuery;
    /// These rows' terms of the gradients, for the keys that they see, in the wide type.
    Tensor ofKey, ofValue;
  };
  Gradients backward(mlir::Value output, mlir::Value statistics, mlir::Value gradient) const;

private:
  Tensor ownRows(mlir::Value tensor) const;
  Tensor seenRows(mlir::Value tensor) const;
  Tensor wide(Tensor x) const { return convert(x, attention.wideType()); }
  Tensor multiply(Tensor x, int64_t xDim, Tensor y, int64_t yDim) const;
  Tensor scores() const;
  Tensor drop(Tensor weights) const;

  Builder &b;
  Attention attention;
  int64_t first, count, seen;
  /// The dimensions of a matrix within its batch.
  int64_t rowDim, columnDim;
};

} // namespace dtc::graph
