// Lets a warning name an option without knowing what its user calls it:
//
//     emitWarning(loc) << UserOption::Recompute << " saves nothing";
//
// dtc-opt prints "recomputation saves nothing". The driver knows the recipe's keys, and prints
// "memory.recompute saves nothing".
#pragma once

#include "mlir/IR/Diagnostics.h"

namespace dtc {

enum class UserOption : uint8_t {
  Precision,
  GradientType,
  GradientPredivisor,
  Recompute,
  TensorRanks,
  ExpertRanks,
  SplitRules,
};

/// Appends plain words for the option, and notes in the metadata which argument they are.
inline mlir::Diagnostic &operator<<(mlir::Diagnostic &diagnostic, UserOption option) {
  constexpr const char *kWords[] = {"the precision",   "the gradients' type", "their predivisor",
                                    "recomputation",   "the tensor axis",     "the expert axis",
                                    "the user's pins", "evaluation batch"};
  diagnostic.getMetadata().emplace_back(diagnostic.getArguments().size());
  diagnostic.getMetadata().emplace_back(static_cast<size_t>(option));
  return diagnostic << kWords[static_cast<size_t>(option)];
}

/// The diagnostic's text, with `nameOf` each option in place of those words.
inline std::string textWithOptions(mlir::Diagnostic &diagnostic,
                                   llvm::function_ref<std::string(UserOption)> nameOf) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::ArrayRef<mlir::DiagnosticArgument> marks = diagnostic.getMetadata();
  for (auto [index, argument] : llvm::enumerate(diagnostic.getArguments())) {
    if (marks.empty() || marks[0].getAsUnsigned() != index) {
      stream << argument;
      continue;
    }
    stream << nameOf(static_cast<UserOption>(marks[1].getAsUnsigned()));
    marks = marks.drop_front(2);
  }
  return text;
}

} // namespace dtc
