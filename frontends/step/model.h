// What a training step needs from a model, whichever front end reads it.
#pragma once

#include "dialects/graph/graph.h"

#include <map>

namespace dtc {

/// Begins the names under which plans and checkpoints hold carried state.
inline constexpr llvm::StringLiteral kCarriedPrefix = "carried/";

/// Each method throws an InputError for a model that is wrong.
class Model {
public:
  struct Input {
    std::string name;
    /// The type of one example, if the model fixes it. Otherwise the recipe or the data does.
    std::optional<TensorSpec> example;
    /// Whether the model also runs without it.
    bool isOptional = false;
  };

  /// "loss", which is a float scalar, and whatever else the model returns. The other scalars are
  /// metrics; a tensor that nobody asks for is never computed.
  using Outputs = std::vector<std::pair<std::string, mlir::Value>>;

  virtual ~Model() = default;

  virtual std::vector<Input> inputs() const = 0;
  /// The only number of rows that a training pass takes, if there is one.
  virtual std::optional<int64_t> fixedBatch() const { return std::nullopt; }

  /// Called once, before `forward`, with `init` at the end of `module`'s @init. Puts a graph.state
  /// for each parameter, buffer and constant before that program, and gives it pieces or a write.
  /// A parameter is marked trainable unless the model itself freezes it; the recipe, and having no
  /// path to the loss, may take the mark away later.
  virtual void declareState(mlir::ModuleOp module, graph::Builder &init) = 0;

  /// Builds one row's first value of each state that the model carries from batch to batch. The
  /// names begin with kCarriedPrefix. Under them, `forward` finds the current values among
  /// its inputs, and returns the next ones ahead of its own outputs.
  virtual Outputs firstCarried(graph::Builder & /*b*/) { return {}; }

  /// Builds one forward pass at the end of an empty program. `inputs` are whole batches. State is
  /// read with graph.read, as often as is convenient; only a training pass may write buffers.
  /// Every op's location comes from graph::makeOrigin. Dead ops are removed afterwards.
  virtual Outputs forward(graph::Builder &b, const std::map<std::string, mlir::Value> &inputs,
                          bool training) = 0;
};

} // namespace dtc
