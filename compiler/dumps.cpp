#include "compiler/dumps.h"

#include "support/error.h"

#include "mlir/IR/Builders.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace dtc {
namespace {

StringRef textOf(Attribute pass) {
  auto text = dyn_cast<StringAttr>(pass);
  return text ? text.getValue() : "";
}

} // namespace

std::vector<std::string> describePasses(const PassList &passes) {
  std::vector<std::string> texts;
  for (const std::unique_ptr<Pass> &pass : passes.all) {
    llvm::raw_string_ostream stream(texts.emplace_back());
    pass->printAsTextualPipeline(stream);
  }
  return texts;
}

std::string printDump(ModuleOp module, ArrayRef<std::string> pending) {
  module->setAttr(kPendingPasses,
                  Builder(module).getStrArrayAttr(llvm::to_vector_of<StringRef>(pending)));
  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream, OpPrintingFlags().enableDebugInfo());
  return text + "\n";
}

size_t countPassesDone(ModuleOp module, ArrayRef<std::string> all) {
  auto pending = module->getAttrOfType<ArrayAttr>(kPendingPasses);
  if (!pending)
    return 0;
  size_t done = all.size();
  for (StringRef pass : llvm::map_range(llvm::reverse(pending), textOf)) {
    if (done == 0 || pass != all[done - 1])
      throw InputError("{} has '{}' where the dump's recipe calls for {}; it was edited, or comes "
                       "from another version of dtc",
                       kPendingPasses.str(), pass.str(),
                       done == 0 ? "no pass" : "'" + all[done - 1] + "'");
    --done;
  }
  return done;
}

void notePassDone(ModuleOp module, const Pass &pass) {
  auto pending = module->getAttrOfType<ArrayAttr>(kPendingPasses);
  if (pending && !pending.empty() && textOf(pending[0]).split('{').first == pass.getArgument())
    module->setAttr(kPendingPasses,
                    ArrayAttr::get(module.getContext(), pending.getValue().drop_front()));
}

void sortUses(ModuleOp module) {
  module.walk([](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      operand.set(operand.get());
  });
}

} // namespace dtc
