#include "compiler/codegen/common/llvm_passes.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"

namespace dtc::codegen {

bool optimizeAndEmit(llvm::Module &module, llvm::TargetMachine &machine, llvm::StringRef pipeline,
                     llvm::CodeGenFileType type, llvm::SmallVectorImpl<char> &file) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager cycles;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(cycles);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, cycles, modules);
  llvm::ModulePassManager optimizer;
  llvm::cantFail(builder.parsePassPipeline(optimizer, pipeline));
  optimizer.run(module, modules);

  llvm::raw_svector_ostream stream(file);
  llvm::legacy::PassManager generator;
  if (machine.addPassesToEmitFile(generator, stream, nullptr, type))
    return false;
  generator.run(module);
  return true;
}

} // namespace dtc::codegen
