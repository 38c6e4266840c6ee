// Runs single passes on IR.
#include "compiler/passes.h"
#include "compiler/pipeline.h"
#include "support/versions.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

namespace dtc {
#define GEN_PASS_REGISTRATION
#include "compiler/passes.h.inc"
} // namespace dtc

int main(int argc, char **argv) {
  llvm::cl::SetVersionPrinter(
      [](llvm::raw_ostream &out) { out << dtc::versionText("dtc-opt") << "\n"; });
  dtc::registerDtcPasses();
  mlir::DialectRegistry registry = dtc::dialectRegistry();
  return mlir::asMainReturnCode(mlir::MlirOptMain(
      argc, argv,
      "Runs single passes of dtc on IR, such as `dtc compile --dump-ir` writes.\n\n"
      "Example:\n  dtc compile recipe.toml --emit import | dtc-opt --lower-checks\n",
      registry));
}
