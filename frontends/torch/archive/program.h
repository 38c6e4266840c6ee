// An exported program as its archive describes it, in PyTorch's terms.
#pragma once

#include "support/tensor_spec.h"

#include <map>
#include <memory>
#include <variant>

namespace dtc::torch {

/// A size or a stride.
struct Extent {
  /// If it is symbolic, the value that it had in the example; -1 if it had none.
  int64_t value = 0;
  /// In SymPy's long form. Empty if the extent is fixed.
  std::string expression;

  bool isFixed() const { return expression.empty(); }
  /// "s24" if the expression is that symbol alone, and otherwise empty.
  std::string symbol() const;
};

struct TensorMeta {
  /// Empty for what dtc has no type for: quantised tensors, 8-bit floats, sparse layouts.
  std::optional<DType> dtype;
  /// If so, the other fields describe its real view, whose last dimension is 2.
  bool isComplex = false;
  std::vector<Extent> sizes;
  std::vector<Extent> strides;
  Extent offset;
  bool requiresGrad = false;

  bool isEmpty() const;
  /// Whether a size is known only once the data is.
  bool dependsOnData() const;
  /// The sizes in the example.
  std::vector<int64_t> shape() const;
  /// Whether each element, counted in row-major order, has the same address in both.
  bool hasLayoutOf(const TensorMeta &other) const;
  /// The dimensions from slowest to fastest in memory, if the tensor fills it without gaps.
  std::optional<std::vector<int64_t>> memoryOrder() const;
};

struct Graph;

struct Argument {
  /// A tensor or a number that the graph computes.
  struct Reference {
    std::string name;
  };
  /// Of a kind that dtc cannot take.
  struct Unsupported {
    std::string kind;
  };
  using List = std::vector<Argument>;

  /// The first alternative is None, which also stands for devices and memory formats.
  std::variant<std::monostate, bool, int64_t, double, std::string, DType, Reference, List,
               std::shared_ptr<Graph>, Unsupported>
      value;

  template <typename T>
  const T *as() const {
    return std::get_if<T>(&value);
  }
  /// Itself, or for a list the leaves of its items.
  std::vector<const Argument *> leaves() const;
};

/// One call of one of the model's modules.
struct ModuleCall {
  std::string path;
  /// Without its package.
  std::string className;
  /// The number of the module's earlier calls.
  int64_t call = 0;
};

/// How surely a node's traceback shows that it ran in the `forward` of an autograd.Function.
/// `Checkpoint` is the function behind `checkpoint(use_reentrant=True)`.
enum class InFunction : uint8_t { No, Perhaps, Yes, Checkpoint };

struct Node {
  struct Input {
    std::string name;
    Argument argument;
    bool isKeyword = false;
  };

  /// "aten", "higher_order", "_operator" and so on.
  std::string library;
  /// "add_" of `aten.add_.Tensor`.
  std::string name;
  std::string overload;
  std::vector<Input> inputs;
  std::vector<Argument> outputs;

  /// Outermost first.
  std::vector<ModuleCall> modules;
  /// The line of Python that made the node; the file is empty if the archive does not say.
  std::string file;
  int64_t line = 0;
  InFunction inFunction = InFunction::No;
  /// Whether a line of its traceback chooses by `self.training`, in a way that dtc cannot undo.
  bool choosesByMode = false;

  /// The input of that name, or null.
  const Argument *find(std::string_view input) const;
  /// Whether the op's name says that it changes its first input.
  bool isInPlace() const;
  /// "aten.add_.Tensor".
  std::string target() const;
  /// "model.py:12, in module 'blocks.0' (Block)".
  std::string place() const;
};

struct Graph {
  using Property = bool (*)(const TensorMeta &);

  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  /// In the order of execution.
  std::vector<Node> nodes;
  std::map<std::string, TensorMeta> tensors;

  /// Null unless the argument is a tensor.
  const TensorMeta *metaOf(const Argument &argument) const;
  /// The nodes of this graph and of those inside it, each with its graph.
  std::vector<std::pair<const Graph *, const Node *>> allNodes() const;
  /// Whether any tensor in the argument has the property.
  bool any(const Argument &argument, Property property) const;
  /// Likewise for a node's inputs, and for its outputs.
  bool takes(const Node &node, Property property) const;
  bool gives(const Node &node, Property property) const;
  /// Removes the nodes on which no output and no write depends, PyTorch's own guards among them.
  /// Of a node's several outputs, those that nothing uses become None. It does the same in the
  /// graphs inside this one.
  void removeUnusedNodes();
};

struct Program {
  enum class Kind : uint8_t { Parameter, Buffer, Constant, Data };
  struct Input {
    Kind kind;
    /// In the module, or for data among the arguments of `forward`.
    std::string name;
    /// In the graph.
    std::string value;
    /// Whether the module's state dict holds it.
    bool isPersistent = false;
  };
  struct Output {
    /// The key in a dict. For a write, the name of what is written.
    std::string name;
    Argument value;
  };
  struct Range {
    std::optional<int64_t> least, most;
  };
  struct DroppedAssignment {
    std::string buffer;
    /// Where its new value is computed.
    std::string place;
  };

  Graph graph;
  std::vector<Input> inputs;
  /// What `forward` returns; its only result, or the first float scalar of a tuple, is "loss".
  std::vector<Output> outputs;
  /// New values of state, in a program that was made functional.
  std::vector<Output> writes;
  /// By symbol.
  std::map<std::string, Range> ranges;
  std::optional<DroppedAssignment> droppedAssignment;
};

} // namespace dtc::torch
