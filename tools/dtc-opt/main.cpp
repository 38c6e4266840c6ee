// Runs single passes on IR.
#include "compiler/codegen/codegen.h"
#include "compiler/dumps.h"
#include "compiler/passes.h"
#include "compiler/pipeline.h"
#include "support/versions.h"

#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

namespace dtc {
#define GEN_PASS_REGISTRATION
#include "compiler/passes.h.inc"

namespace {

/// Leaves a dump as `dtc compile` would have.
struct DumpKeeper : mlir::PassInstrumentation {
  void runAfterPass(mlir::Pass *pass, mlir::Operation *op) override {
    if (auto module = mlir::dyn_cast<mlir::ModuleOp>(op); module && op->hasAttr(kPendingPasses)) {
      notePassDone(module, *pass);
      sortUses(module);
    }
  }
};

void printLocationsByDefault() {
  llvm::cl::Option *option = llvm::cl::getRegisteredOptions().lookup("mlir-print-debuginfo");
  if (option->getNumOccurrences() == 0)
    option->addOccurrence(0, option->ArgStr, "true");
}

mlir::LogicalResult run(const std::string &inputPath, const std::string &outputPath,
                        mlir::DialectRegistry &registry) {
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> input = mlir::openInputFile(inputPath, &error);
  std::unique_ptr<llvm::ToolOutputFile> output =
      input ? mlir::openOutputFile(outputPath, &error) : nullptr;
  if (!output) {
    llvm::errs() << "error: " << error << "\n";
    return mlir::failure();
  }
  // Without them, the plan that the dump becomes could not name the model's lines.
  if (input->getBuffer().contains(kPendingPasses))
    printLocationsByDefault();

  const auto given = mlir::MlirOptMainConfig::createFromCLOptions();
  mlir::MlirOptMainConfig config = given;
  config.setPassPipelineSetupFn([&](mlir::PassManager &passes) {
    passes.addInstrumentation(std::make_unique<DumpKeeper>());
    return given.setupPassPipeline(passes);
  });
  if (failed(mlir::MlirOptMain(output->os(), std::move(input), registry, config)))
    return mlir::failure();
  output->keep();
  return mlir::success();
}

} // namespace
} // namespace dtc

int main(int argc, char **argv) {
  const llvm::InitLLVM llvm(argc, argv);
  llvm::cl::SetVersionPrinter(
      [](llvm::raw_ostream &out) { out << dtc::versionText("dtc-opt") << "\n"; });
  dtc::registerDtcPasses();
  mlir::DialectRegistry registry = dtc::dialectRegistry();
  dtc::codegen::registerDialects(registry);
  const auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv,
      "Runs single passes of dtc on IR, such as `dtc compile --dump-ir` writes.\n\n"
      "Example:\n  dtc compile recipe.toml --emit import | dtc-opt --lower-checks\n",
      registry);
  return mlir::asMainReturnCode(dtc::run(input, output, registry));
}
