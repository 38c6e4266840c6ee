#include "compiler/pipeline.h"

#include "compiler/accumulation/micro_axis.h"
#include "compiler/codegen/codegen.h"
#include "compiler/emit/emit.h"
#include "compiler/fusion/pipeline.h"
#include "compiler/passes.h"
#include "dialects/graph/origin.h"
#include "dialects/transfer/transfer.h"
#include "support/error.h"
#include "support/versions.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassInstrumentation.h"

using namespace mlir;

namespace dtc {
namespace {

constexpr StringLiteral kImport = "import", kCodegen = "codegen";
/// What NVIDIA recommends for cuBLASLt on Hopper and later.
constexpr int64_t kCudaWorkspaceBytes = 32 << 20;

struct Stage {
  StringLiteral name;
  void (*addPasses)(OpPassManager &passes, const CompileOptions &options);
};

constexpr Stage kStages[] = {
    {kImport, [](OpPassManager &, const CompileOptions &) {}},
    // These follow the batch's rows, which simplifying would confuse with other sizes.
    {"rows",
     [](OpPassManager &passes, const CompileOptions &options) {
       if (options.accumulate > 1)
         passes.addPass(createRepeatMicroBatch());
       passes.addPass(createLowerChecks());
       passes.addPass(createSplitMetrics());
       passes.addPass(createMaskRows());
     }},
    // Before autodiff, so that gradients and saved activations have 16 bits too.
    {"precision",
     [](OpPassManager &passes, const CompileOptions &options) {
       if (options.precision != "f32")
         passes.addPass(createLowerPrecision(
             {.type = options.precision, .keep = llvm::to_vector(options.keepF32)}));
     }},
    {"autodiff",
     [](OpPassManager &passes, const CompileOptions &options) {
       // First, so that the backward pass skips the same positions.
       passes.addPass(createSkipUnread());
       passes.addPass(createAutodiff());
       // Simplifying first would fold the roundings of constants away.
       if (options.precision != "f32")
         passes.addPass(createNarrowProducts());
       passes.addPass(createSimplify());
     }},
    // Before sharding, so that the ranks share out the rows of each micro-batch.
    {"accumulate",
     [](OpPassManager &passes, const CompileOptions &options) {
       if (options.accumulate == 1)
         return;
       passes.addPass(createAccumulate(
           {.microBatches = options.accumulate, .splitsGradients = options.parallel.zero >= 2}));
       passes.addPass(createSimplify());
     }},
    // Before sharding, so that one gather of a parameter serves a block's copy and its gradient.
    {"recompute",
     [](OpPassManager &passes, const CompileOptions &options) {
       auto chunks = llvm::map_to_vector(options.recompute, [&](const std::string &glob) {
         return options.recomputeChunks.contains(glob) ? options.recomputeChunks.at(glob) : 0;
       });
       passes.addPass(createRecompute({.modules = llvm::to_vector(options.recompute),
                                       .all = options.recomputeAll,
                                       .chunks = chunks,
                                       .level = options.recomputeLevel.value_or(-1)}));
     }},
    {"sharding",
     [](OpPassManager &passes, const CompileOptions &options) {
       addShardingPasses(passes, options.parallel);
       if (options.gradientType != "f32" || options.gradientPredivisor != 1)
         passes.addPass(createCompressGradients(
             {.type = options.gradientType, .predivisor = options.gradientPredivisor}));
     }},
    // Last, so that no pass before needs to know of regions.
    {"control",
     [](OpPassManager &passes, const CompileOptions &) {
       passes.addPass(createFormLoops());
       passes.addPass(createFormBranches());
     }},
    // From here on, sizes are what one rank really holds.
    {"fusion",
     [](OpPassManager &passes, const CompileOptions &options) {
       fusion::addPasses(passes,
                         {.isGpu = codegen::isCuda(options.target),
                          .tf32 = options.tf32,
                          .fusesAttention = options.fusedAttention,
                          .correlates = !codegen::isCuda(options.target),
                          .batchesCalls = !options.offloadOptimizer && !options.offloadParameters});
     }},
    {"schedule",
     [](OpPassManager &passes, const CompileOptions &options) {
       int64_t allowance = options.overlapBytes.value_or(-1);
       passes.addPass(createSchedule());
       passes.addPass(createBucketCollectives({.allowance = allowance}));
       passes.addPass(createOffload({.optimizer = options.offloadOptimizer,
                                     .parameters = options.offloadParameters,
                                     .activations = options.offloadActivations}));
       passes.addPass(createOverlap({.allowance = allowance}));
     }},
    {"buffers",
     [](OpPassManager &passes, const CompileOptions &options) {
       bool isCuda = codegen::isCuda(options.target);
       passes.addPass(createAssignBuffers({.workspaceLimit = isCuda ? kCudaWorkspaceBytes : 0}));
       passes.addPass(createAssignStreams());
     }},
    {kCodegen, [](OpPassManager &, const CompileOptions &) {}},
};

std::string print(Operation *module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags().enableDebugInfo());
  return text + "\n";
}

struct Verify : PassWrapper<Verify, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Verify)

  void runOnOperation() override {
    if (failed(verify(getOperation())))
      signalPassFailure();
  }
};

struct Reporter : PassInstrumentation {
  explicit Reporter(const CompileObserver &observer) : observer(observer) {}

  // Exceptions must not cross MLIR, which is built without them.
  void runAfterPass(Pass *pass, Operation *op) override {
    try {
      if (observer.afterPass && !failure && isa<ModuleOp>(op))
        observer.afterPass(pass->getArgument(), print(op));
    } catch (...) {
      failure = std::current_exception();
    }
  }

  const CompileObserver &observer;
  std::exception_ptr failure;
};

std::string describe(Diagnostic &diagnostic) {
  std::string source = graph::sourceOf(diagnostic.getLocation());
  return (source.empty() ? "" : source + ": ") + diagnostic.str();
}

/// Returns the vector code if `isPrinted`.
std::string generateCode(ModuleOp module, const CompileOptions &options,
                         const CompileObserver &observer, fb::PlanT &plan, bool isPrinted) {
  std::string code;
  llvm::raw_string_ostream stream(code);
  codegen::generate(module, options.target, plan,
                    isPrinted || observer.afterPass ? &stream : nullptr);
  if (observer.afterPass)
    observer.afterPass(kCodegen, code);
  return code;
}

} // namespace

DialectRegistry dialectRegistry() {
  DialectRegistry registry;
  registry.insert<graph::GraphDialect, dist::DistDialect, kernel::KernelDialect, plan::PlanDialect,
                  transfer::TransferDialect>();
  return registry;
}

std::vector<std::string> stageNames() {
  std::vector<std::string> names;
  for (const Stage &stage : kStages)
    names.push_back(stage.name.str());
  return names;
}

void lowerThrough(ModuleOp module, const CompileOptions &options, StringRef lastStage,
                  const CompileObserver &observer) {
  if (observer.afterPass)
    observer.afterPass(kImport, print(module));
  PassManager passes(module.getContext());
  // Verifying after every pass would take half of a large model's time.
  const bool isWatched = observer.afterPass != nullptr;
  passes.enableVerifier(isWatched);
  for (const Stage &stage : kStages) {
    const size_t before = passes.size();
    stage.addPasses(passes, options);
    if (!isWatched && (passes.size() > before || stage.name == kImport))
      passes.addPass(std::make_unique<Verify>());
    if (stage.name == lastStage)
      break;
  }
  auto ownedReporter = std::make_unique<Reporter>(observer);
  const Reporter &reporter = *ownedReporter;
  passes.addInstrumentation(std::move(ownedReporter));

  std::string error;
  ScopedDiagnosticHandler handler(module.getContext(), [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Warning && observer.warn)
      observer.warn(describe(diagnostic));
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error && error.empty())
      error = describe(diagnostic);
  });
  if (failed(passes.run(module)))
    throw RunError("internal error in the compiler: {}", error);
  if (reporter.failure)
    std::rethrow_exception(reporter.failure);
}

std::optional<std::string> findCoupling(ModuleOp module, int64_t microBatches) {
  OwningOpRef<ModuleOp> copy = module.clone();
  lowerThrough(*copy, {}, "autodiff");
  auto train = graph::ProgramOp::find(*copy, graph::ProgramOp::kTrain);
  graph::setMicroBatches(train, 1);
  Operation *op = MicroAxis(train, microBatches).findCoupling();
  if (!op)
    return std::nullopt;
  std::string source = graph::sourceOf(op->getLoc());
  graph::ScopeAttr scope = graph::scopeOf(op->getLoc());
  std::string name =
      scope && !scope.getPath().empty()
          ? fmt::format("the {} '{}'", scope.getClassName().str(), scope.getPath().str())
          : "the model";
  return source.empty() ? name : fmt::format("{}, at {},", name, source);
}

std::string printStage(ModuleOp module, const CompileOptions &options, StringRef stage,
                       const CompileObserver &observer) {
  lowerThrough(module, options, stage, observer);
  fb::PlanT unused;
  return stage == kCodegen ? generateCode(module, options, observer, unused, /*isPrinted=*/true)
                           : print(module);
}

fb::PlanT compile(ModuleOp module, const CompileOptions &options, const CompileObserver &observer) {
  lowerThrough(module, options, kCodegen, observer);
  fb::PlanT plan;
  plan.compiler_version = releaseVersion();
  generateCode(module, options, observer, plan, /*isPrinted=*/false);
  emitPlan(module, plan);
  return plan;
}

fb::PlanT sketch(ModuleOp module, const CompileOptions &options) {
  lowerThrough(module, options, kCodegen);
  fb::PlanT plan;
  codegen::listKernels(module, plan);
  emitPlan(module, plan);
  return plan;
}

} // namespace dtc
