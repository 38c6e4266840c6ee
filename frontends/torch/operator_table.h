// Finds the function that stands for an op. The table is the folder models/lib/aten: a public
// function there has the name of an ATen op without its leading underscores, and takes that op's
// arguments. One named NAME__OVERLOAD serves that overload alone.
#pragma once

#include "frontends/lang/library.h"
#include "frontends/torch/archive/program.h"

namespace dtc::torch {

inline constexpr const char *kEmptyInputs = "aten._empty";

struct Operator {
  enum class Kind : uint8_t {
    /// Its results are new tensors.
    Fresh,
    /// Its results share memory with its first input.
    View,
    /// Its result replaces the values of its first input.
    InPlace,
  };

  std::string file;
  std::string function;
  Kind kind = Kind::Fresh;

  bool isAmongViews() const { return file.ends_with("views"); }
  /// Whether the op takes a scalar as a vector of one element, as PyTorch's ops along a dimension
  /// do.
  bool liftsScalars() const {
    return file == "aten.indexing" || file == "aten.shapes" || file == "aten.sorting";
  }
  /// Whether the op's result is still to be spread over the recorded shape.
  bool isForEmptyInput() const { return file == kEmptyInputs; }
  bool isRandom() const { return file == "aten.random"; }
};

/// Such a node is looked up as complex_NAME, and its function gets each complex tensor in a list.
bool involvesComplexTensors(const Graph &graph, const Node &node);

class OperatorTable {
public:
  explicit OperatorTable(lang::Library &library);

  /// `node` belongs to `graph`.
  std::optional<Operator> find(const Graph &graph, const Node &node) const;

private:
  std::optional<Operator> findOverload(std::string_view name, std::string_view overload) const;

  /// By function.
  std::map<std::string, std::string> files;
  std::vector<std::string> forEmptyInputs;
};

} // namespace dtc::torch
