#include "compiler/stages.h"

#include "compiler/fusion/pipeline.h"
#include "compiler/passes.h"

using namespace mlir;

namespace dtc {
namespace {

constexpr Stage kStages[] = {
    {kImport, [](PassList &, const CompileOptions &) {}},
    // These follow the batch's rows, which simplifying would confuse with other sizes.
    {"rows",
     [](PassList &passes, const CompileOptions &options) {
       // First, so that all other passes see the optimizer's stacks at their real lengths.
       passes.addPass(createAssignOwners(
           {.ranks = options.parallel.ranks(), .dataRanks = options.parallel.data}));
       passes.addPass(createFissionScans());
       passes.addPass(createUnrollScans());
       passes.addPass(createRecognizeMasks());
       // Before the micro-batches and the checks, which see the scaled step as they see any other.
       if (options.precision == "f16")
         passes.addPass(createScaleLoss({.settings = "train.loss_scale."}));
       if (options.accumulate > 1)
         passes.addPass(createRepeatMicroBatch());
       passes.addPass(createLowerChecks());
       passes.addPass(createLowerConditionalWrites());
       passes.addPass(createTotalMetrics());
       passes.addPass(createMaskRows());
     }},
    // Before autodiff, so that gradients and saved activations have 16 bits too.
    {"precision",
     [](PassList &passes, const CompileOptions &options) {
       if (options.precision != "f32")
         passes.addPass(createLowerPrecision(
             {.type = options.precision, .keep = llvm::to_vector(options.keepF32)}));
     }},
    {"autodiff",
     [](PassList &passes, const CompileOptions &options) {
       // First, so that the backward pass skips the same positions.
       passes.addPass(createSkipUnread());
       // From here until the end of fusion, equal blocks are compiled once.
       passes.addPass(createOutlineBlocks());
       passes.addPass(createAutodiff());
       passes.addPass(createFissionScans());
       // Simplifying first would fold the roundings of constants away.
       if (options.precision != "f32")
         passes.addPass(createNarrowProducts());
       passes.addPass(createSimplify());
     }},
    // Before sharding, so that the ranks share out the rows of each micro-batch.
    {"accumulate",
     [](PassList &passes, const CompileOptions &options) {
       if (options.accumulate == 1)
         return;
       passes.addPass(createAccumulate({.microBatches = options.accumulate}));
       passes.addPass(createSimplify());
     }},
    // Before sharding, so that one gather of a parameter serves a block's copy and its gradient.
    {"recompute",
     [](PassList &passes, const CompileOptions &options) {
       auto chunks = llvm::map_to_vector(options.recompute, [&](const std::string &glob) {
         return options.recomputeChunks.contains(glob) ? options.recomputeChunks.at(glob) : 0;
       });
       passes.addPass(createRecompute({.modules = llvm::to_vector(options.recompute),
                                       .all = options.recomputeAll,
                                       .chunks = chunks,
                                       .level = options.recomputeLevel.value_or(-1)}));
     }},
    {"sharding",
     [](PassList &passes, const CompileOptions &options) {
       addShardingPasses(passes, options.parallel);
       if (options.gradientType != "f32" || options.gradientPredivisor != 1)
         passes.addPass(createCompressGradients(
             {.type = options.gradientType, .predivisor = options.gradientPredivisor}));
     }},
    // Last, so that no pass before needs to know of regions.
    {"control",
     [](PassList &passes, const CompileOptions &options) {
       passes.addPass(createSetTarget({.targetName = options.target}));
       // The loop over the micro-batches holds only a part of each call.
       if (options.accumulate > 1)
         passes.addPass(createInlineCalls());
       passes.addPass(createFormLoops());
       passes.addPass(createFormBranches());
       // An offloaded update streams through tensors of one shape.
       passes.addPass(createThinScatters(
           {.compacts = !options.offloadOptimizer && !options.offloadParameters}));
       if (options.chunkRows != 0)
         passes.addPass(createChunkRows({.mostRows = options.chunkRows.value_or(0)}));
     }},
    // From here on, sizes are what one rank really holds.
    {"fusion",
     [](PassList &passes, const CompileOptions &options) {
       passes.addPass(createPrepareScans());
       // First, so that fusion ties no condition to the work that is to hide its reading.
       passes.addPass(createHoistConditions());
       fusion::addPasses(passes,
                         {.tf32 = options.tf32,
                          .isMixed = options.precision != "f32",
                          .fusesAttention = options.fusedAttention,
                          .isDeterministic = options.deterministic,
                          .batchesCalls = !options.offloadOptimizer && !options.offloadParameters});
       passes.addPass(createHoistInvariants());
     }},
    {"schedule",
     [](PassList &passes, const CompileOptions &options) {
       int64_t allowance = options.overlapBytes.value_or(-1);
       passes.addPass(createSchedule());
       passes.addPass(createBucketCollectives({.allowance = allowance}));
       passes.addPass(createOffload({.optimizer = options.offloadOptimizer,
                                     .parameters = options.offloadParameters,
                                     .activations = options.offloadActivations}));
       passes.addPass(createOverlap({.allowance = allowance}));
       // Last, so that no transfer starts before the conditions and holds up their reading.
       passes.addPass(createHoistConditions());
     }},
    {"buffers",
     [](PassList &passes, const CompileOptions &options) {
       passes.addPass(createAssignBuffers());
       passes.addPass(createAssignStreams());
     }},
    {kCodegen, [](PassList &, const CompileOptions &) {}},
};

} // namespace

ArrayRef<Stage> stages() { return kStages; }

} // namespace dtc
