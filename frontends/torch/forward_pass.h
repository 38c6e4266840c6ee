// Runs the nodes of an exported graph, each of which builds ops of the graph dialect.
#pragma once

#include "dialects/graph/graph.h"
#include "frontends/torch/mutable_tensor.h"
#include "frontends/torch/operator_table.h"

namespace dtc::torch {

/// The type in which the importer holds a tensor. 16-bit floats become f32, because the recipe sets
/// the precision, not the archive.
DType workingType(DType recorded);

/// What a name in a graph stands for. A tensor without elements is a Slot with nothing in it, and
/// reaches the table's functions as None.
struct Slot {
  std::shared_ptr<MutableTensor> tensor;
  lang::Datum number;
  /// In evaluation, a size without the rows that only fill up the last batch, as a float scalar.
  mlir::Value count;
};

class ForwardPass {
public:
  using Slots = std::map<std::string, Slot>;

  /// Errors are InputErrors that begin with `path`. Evaluation turns dropout off and batch norm to
  /// its running statistics, unless `keepsMode` leaves them as they were exported.
  ForwardPass(graph::Builder &b, lang::Library &library, const OperatorTable &table,
              std::string path, bool training, bool keepsMode);

  /// Whether the node runs graphs of its own, in a way that `run` knows.
  static bool isRegion(const Node &node);

  /// `slots` holds the inputs, and gains each node's results.
  void run(const Graph &graph, Slots &slots);

  /// The operands of the nodes that seem to come from an autograd.Function.
  const std::vector<std::pair<mlir::Value, const Node *>> &functionOperands() const {
    return operandsOfFunctions;
  }

private:
  void runNode(const Graph &graph, const Node &node, Slots &slots);
  void runRegion(const Node &node, Slots &slots);
  std::vector<Slot> runInner(const Argument &graph, const std::vector<Slot> &arguments);
  std::vector<Slot> runCond(const Node &node, const Slots &slots);

  void locate(const Node &node);
  void noteFunctionOperands(const Node &node, const Slots &slots);
  lang::LibraryCall prepare(const Graph &graph, const Node &node, const Operator &op,
                            const Slots &slots);
  mlir::Value countOf(const Node &node, const lang::LibraryCall &call, const Slots &slots);
  bool liftScalars(const Graph &graph, const Node &node, lang::LibraryCall &call);
  lang::Datum callTable(const Graph &graph, const Node &node, const lang::LibraryCall &call);
  void learnSizes(const TensorMeta &meta, graph::DimsRef shape);
  graph::Dims recordedShape(const TensorMeta &meta) const;
  graph::Tensor conform(const lang::Datum &result, const TensorMeta &meta);
  Slot viewOf(const Slot &base, mlir::Value value, const lang::LibraryCall &call, size_t index,
              const TensorMeta &meta);
  void write(const Slot &target, const lang::Datum &value);

  graph::Builder &b;
  lang::Library &library;
  const OperatorTable &table;
  std::string path;
  bool training;
  bool keepsMode;
  bool tracksGradients = true;
  /// How many nodes each call of a module has run, which names their random draws.
  std::map<std::string, int64_t> nodesRun;
  /// The value that each of PyTorch's symbolic sizes has had here.
  std::map<std::string, int64_t> sizes;
  std::vector<std::pair<mlir::Value, const Node *>> operandsOfFunctions;
};

} // namespace dtc::torch
