#pragma once

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/CodeGen.h"

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace dtc::codegen {

/// Runs a pipeline that is written as for LLVM's `opt`, and then the machine's code generator.
/// Returns whether the machine can write that type of file.
bool optimizeAndEmit(llvm::Module &module, llvm::TargetMachine &machine, llvm::StringRef pipeline,
                     llvm::CodeGenFileType type, llvm::SmallVectorImpl<char> &file);

} // namespace dtc::codegen
