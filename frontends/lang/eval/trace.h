// The graph-building side of running code: where ops go, and what tensors stand for there.
#pragma once

#include "dialects/graph/graph.h"
#include "frontends/lang/values/value.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

namespace dtc::graph {
class ScanBuilder;
} // namespace dtc::graph

namespace dtc::lang {

/// The ops that files and the bodies of modules build. They belong to no program: each program
/// copies those that it needs.
struct Setup {
  /// A draw's key is a parameter's name, which is known only once the model is complete.
  struct Draw {
    /// The module whose body was running, or null.
    Module *module = nullptr;
    std::string key;
  };

  mlir::Block ops;
  /// By the op that stands in for the draw's stream.
  llvm::MapVector<mlir::Operation *, Draw> draws;
};

/// One run of code that builds ops at one insertion point.
class Trace {
public:
  enum class Kind : uint8_t {
    /// Files and the bodies of modules; builds into the Setup.
    Setup,
    /// A forward pass of a model in the language.
    Forward,
    /// An optimizer or a schedule.
    Update,
    /// A call from C++, whose ops keep the builder's location.
    Call,
  };

  /// A tensor that an optimizer keeps for one parameter.
  struct Slot {
    /// The name of its graph.state.
    std::string state;
    mlir::Value first;
    mlir::Value next;
    /// Those of its graph.state, if it is a stack.
    std::vector<std::string> members;
    /// A dist::JobsAttr, if those are jobs that the compiler may give to owners.
    mlir::Attribute jobs;
  };

  /// `name` keys the random draws outside modules, and prefixes the names of slots.
  Trace(Kind kind, Setup &setup, graph::Builder &b, std::string name = "", bool training = true);

  const Kind kind;
  const bool training;

  /// The builder, with ops to be placed at `position` in the module that is running.
  graph::Builder &builderAt(const Position &position);
  graph::Builder &builder() { return b; }

  /// `value`, which comes from this trace or from the Setup, as a value of this trace.
  mlir::Value adopt(mlir::Value value);
  mlir::Value read(State &state);
  /// `value` has the state's type.
  void assign(State &state, mlir::Value value);
  /// Gives carried state its value from the last batch.
  void receive(State &state, mlir::Value value);
  /// Writes the buffers that were assigned.
  void writeBuffers();

  /// Brackets the body of a module in the Setup, and a call of a module elsewhere.
  void enter(Module &module);
  void leave() { calls.pop_back(); }
  /// The stream of a new random draw. Within a cell, each step has its own.
  graph::Tensor newStream();
  /// The scans whose cells are running, the innermost last.
  std::vector<graph::ScanBuilder *> scans;

  std::string stateName(const std::string &slot) const { return name + "/" + slot; }
  /// Adds to `slots`, and returns the slot's value from the last step.
  mlir::Value declareSlot(const std::string &slot, mlir::Value first);
  std::vector<Slot> slots;

private:
  struct Call {
    Module *module = nullptr;
    graph::ScopeAttr scope;
    /// Calls of modules without a name count as part of the call at this index.
    size_t named = 0;
    int64_t draws = 0;
  };

  graph::Tensor newStreamOfPass();

  Setup &setup;
  graph::Builder &b;
  std::string name;
  std::vector<Call> calls = {{}};
  llvm::DenseMap<Module *, int64_t> callCounts;
  /// Of the builder.
  int64_t uses = 0;
  /// By the file, the offset in it and the module's call.
  llvm::DenseMap<std::tuple<const SourceFile *, size_t, mlir::Attribute>,
                 std::optional<graph::Origin>>
      origins;
  mlir::IRMapping copies;
  llvm::DenseMap<State *, mlir::Value> reads;
  llvm::MapVector<State *, mlir::Value> assigned;
};

} // namespace dtc::lang
