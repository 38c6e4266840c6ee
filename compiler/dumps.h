// Printing a module so that compiling can go on from the text.
#pragma once

#include "compiler/pass_list.h"

#include "mlir/IR/BuiltinOps.h"

namespace dtc {

/// The attribute of a dump that lists the passes still to run, with their options.
constexpr llvm::StringLiteral kPendingPasses = "dtc.pending";

/// Each pass as a pipeline's text would name it, such as "offload{optimizer=true}".
std::vector<std::string> describePasses(const PassList &passes);

/// With the locations, so that messages and reports can still name the model's lines.
std::string printDump(mlir::ModuleOp module, llvm::ArrayRef<std::string> pending);

/// How many of `all` a parsed dump has behind it; 0 for any other module. Throws an InputError if
/// its pending passes are not the rest of them.
size_t countPassesDone(mlir::ModuleOp module, llvm::ArrayRef<std::string> all);

/// Strikes `pass` off a dump's pending passes, if it is the next.
void notePassDone(mlir::ModuleOp module, const mlir::Pass &pass);

/// Orders each value's uses as the parser does. Text does not keep that order, and passes see it.
void sortUses(mlir::ModuleOp module);

} // namespace dtc
