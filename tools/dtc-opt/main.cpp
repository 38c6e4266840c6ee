// Runs single passes on IR.
#include "compiler/passes.h"
#include "compiler/pipeline.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"

namespace dtc {
#define GEN_PASS_REGISTRATION
#include "compiler/passes.h.inc"
} // namespace dtc

int main(int argc, char **argv) {
  dtc::registerDtcPasses();
  mlir::DialectRegistry registry = dtc::dialectRegistry();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "dtc's passes\n", registry));
}
