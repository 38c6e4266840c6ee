// Attention as one op, and the formulas that it stands for.
#pragma once

#include "dialects/graph/graph.h"
#include "formats/plan/attention_buffers.h"

namespace dtc::graph {

/// The operands and attributes that graph.attention and its gradient share.
struct Attention {
  template <typename Op>
  static Attention of(Op op) {
    return {.query = op.getQuery(),
            .key = op.getKey(),
            .value = op.getValue(),
            .mask = op.getMask(),
            .positions = op.getPositions(),
            .segments = op.getSegments(),
            .counters = op.getCounters(),
            .seed = op.getSeed(),
            .scale = op.getScale().convertToDouble(),
            .band = {op.getLeft(), op.getRight()},
            .dropout = op.getDropout().convertToDouble()};
  }
  /// Gives `op` this mask, band, positions and segments.
  void setMaskOf(AttentionOp op) const;

  DimsRef batch() const { return shapeOf(query).drop_back(2); }
  int64_t queries() const { return shapeOf(query).drop_back().back(); }
  int64_t keys() const { return shapeOf(key).drop_back().back(); }
  AttentionShape shape(bool isGradient) const;
  /// Of the scores and the statistics.
  mlir::Type wideType() const;
  /// What dropout multiplies the weights that it keeps by.
  double keptFactor() const { return dropout < 1 ? 1 / (1 - dropout) : 0; }

  /// Broadcasts the operands' leading dimensions, and returns the output. Dropout draws from
  /// `stream` as `uniform` does.
  Tensor build(Builder &b, mlir::Value stream = {}) const;

  mlir::Value query, key, value, mask;
  /// Empty, or those of the queries and those of the keys.
  llvm::SmallVector<mlir::Value, 2> positions, segments;
  mlir::Value counters, seed;
  double scale = 1;
  Band band;
  double dropout = 0;
};

/// The formulas for the queries [first, first + count), in simpler primitives. They cover only the
/// keys that the band lets those queries see. Tensors that are passed in are whole.
class AttentionRows {
public:
  AttentionRows(Builder &b, const Attention &attention, int64_t first, int64_t count);

  /// Of a tensor with a row for each query, or for each key.
  Tensor ownRows(mlir::Value tensor) const;
  Tensor seenRows(mlir::Value tensor) const;
  /// Puts zeros for the keys that are not seen, along `dim`.
  Tensor padToAllKeys(Tensor seen, int64_t dim) const;

  // These three broadcast to the scores, and are no larger than they need be. Each may be null.
  /// The mask, if it holds floats.
  Tensor bias() const;
  /// Where a mask of booleans, the segments and the band all allow attention. A kernel that
  /// `knowsBand` needs no mask for a band over the indices.
  Tensor allowed(bool knowsBand) const;
  /// Where dropout makes a weight 0.
  Tensor dropped() const;

  /// These rows of the output and of the statistics.
  std::array<Tensor, 2> forward() const;

  struct Gradients {
    /// These rows of the gradients, in the wide type.
    Tensor ofScores, ofQuery;
    /// These rows' terms of the gradients, for the keys that they see, in the wide type.
    Tensor ofKey, ofValue;
  };
  Gradients backward(mlir::Value output, mlir::Value statistics, mlir::Value gradient) const;

  const int64_t first, count;
  /// The keys that are covered. There is at least one.
  const int64_t firstKey, seen;

private:
  Tensor ownMask() const;
  /// Of positions or segments: the queries' as a column and the keys' as a row.
  std::array<Tensor, 2> crossed(llvm::ArrayRef<mlir::Value> pair) const;
  Tensor wide(Tensor x) const { return convert(x, attention.wideType()); }
  Tensor multiply(Tensor x, int64_t xDim, Tensor y, int64_t yDim) const;
  Tensor scores() const;
  Tensor drop(Tensor weights) const;

  Builder &b;
  Attention attention;
  /// The dimensions of a matrix within its batch.
  int64_t rowDim, columnDim;
};

} // namespace dtc::graph
