#include "driver/micro_batches.h"

#include <fmt/format.h>

namespace dtc {

ImportedRecipe importForMicroBatches(mlir::MLIRContext &context, const Recipe &recipe,
                                     llvm::function_ref<void(const std::string &)> warn) {
  ImportedRecipe imported = importRecipe(context, recipe);
  int64_t count = recipe.train.accumulate.value_or(1), batch = recipe.data.batchSize;
  std::optional<std::string> coupling =
      count > 1 ? findCoupling(*imported.module, count) : std::nullopt;
  if (!coupling)
    return imported;

  auto refuse = [&](const std::string &need) {
    return recipe.error("train.accumulate",
                        fmt::format("{} couples examples, so {}", *coupling, need));
  };
  if (batch % count != 0)
    throw refuse(fmt::format("the micro-batches must be equal, but {} does not divide the batch "
                             "of {}",
                             count, batch));
  if (imported.fixedBatch == batch)
    throw refuse(fmt::format("the archive must be exported with a dynamic batch or with the "
                             "micro-batch's {} examples, not {}",
                             batch / count, batch));
  warn(fmt::format("{} couples examples, and under train.accumulate sees one micro-batch of {} at "
                   "a time",
                   *coupling, batch / count));
  if (imported.fixedBatch)
    return imported;
  // The first import has said all there is to say.
  mlir::ScopedDiagnosticHandler silence(&context, [](mlir::Diagnostic &diagnostic) {
    return mlir::success(diagnostic.getSeverity() == mlir::DiagnosticSeverity::Warning);
  });
  return importRecipe(context, recipe, Traced::MicroBatch);
}

} // namespace dtc
