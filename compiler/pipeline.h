// The whole compiler: from an imported module to a plan.
#pragma once

#include "compiler/analysis/user_option.h"
#include "compiler/sharding/mesh.h"
#include "formats/plan/plan_generated.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectRegistry.h"

#include <functional>
#include <map>
#include <optional>

namespace dtc {

struct CompileOptions {
  std::string target = "cpu";
  /// Whether products and convolutions on a GPU may round their operands to TF32.
  bool tf32 = false;
  bool fusedAttention = true;
  /// If false, a GPU may run kernels whose bits vary from run to run.
  bool deterministic = true;
  /// "f16" or "bf16" for mixed precision, and otherwise "f32".
  std::string precision = "f32";
  /// Globs over the modules that mixed precision leaves alone.
  std::vector<std::string> keepF32;
  /// The type in which gradients are summed over ranks, and what each rank divides its own by.
  std::string gradientType = "f32";
  double gradientPredivisor = 1;
  Parallelism parallel;
  bool recomputeAll = false;
  /// Globs over the classes and the paths of modules.
  std::vector<std::string> recompute;
  /// For some of those globs: into how many stretches all that it matches is cut.
  std::map<std::string, int64_t> recomputeChunks;
  /// Lets the compiler choose what to recompute. At 0 it takes only what is cheap; beyond that it
  /// adds products, fewest FLOPs per byte first, until at 1 only the ends of blocks are kept.
  std::optional<double> recomputeLevel;
  /// Micro-batches per step.
  int64_t accumulate = 1;
  bool offloadOptimizer = false;
  bool offloadParameters = false;
  bool offloadActivations = false;
  /// The most that buckets, early starts and late waits may add to the bytes that are live at once.
  /// Absent: a share of the peak.
  std::optional<int64_t> overlapBytes;
  /// The most rows of logits that exist at once; 0 for all. Absent: what suits the target.
  std::optional<int64_t> chunkRows;
};

/// Lets a caller watch the compiler work. Any member may be empty.
struct CompileObserver {
  /// Takes the number and the name of a pass, and the IR that it left.
  std::function<void(size_t number, llvm::StringRef pass, llvm::StringRef ir)> afterPass;
  /// Takes "file:line:column: cause", or just a cause.
  std::function<void(const std::string &)> warn;
  /// Gives what the user calls an option that a warning names.
  std::function<std::string(UserOption)> nameOption;
};

/// The dialects that imported modules and all later stages use.
mlir::DialectRegistry dialectRegistry();

/// In order, from "import" to "codegen". Those in between are groups of passes.
std::vector<std::string> stageNames();

/// Runs the passes of `lastStage` and of the stages before it, but for those that a dump has behind
/// it.
void lowerThrough(mlir::ModuleOp module, const CompileOptions &options, llvm::StringRef lastStage,
                  const CompileObserver &observer = {});

/// Names the place where an imported model couples examples, as batch norm does. With none, a step
/// in that many micro-batches equals one on the whole batch at no extra cost.
std::optional<std::string> findCoupling(mlir::ModuleOp module, int64_t microBatches);

/// The IR as it stands after `stage`, to which `module` is lowered in place.
std::string printStage(mlir::ModuleOp module, const CompileOptions &options, llvm::StringRef stage,
                       const CompileObserver &observer = {});

/// Lowers `module` in place. The plan has a recipe only if `attachJob` gave the module one.
fb::PlanT compile(mlir::ModuleOp module, const CompileOptions &options,
                  const CompileObserver &observer = {});

/// Like `compile`, but quicker: the plan has no code, and serves only to count its costs.
fb::PlanT sketch(mlir::ModuleOp module, const CompileOptions &options);

} // namespace dtc
