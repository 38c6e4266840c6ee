// The name and the kind of a program as text, which graph.program and plan.program share.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

/// `"generator" kind train`, or just `"train"`.
mlir::ParseResult parseNameAndKind(mlir::OpAsmParser &parser, mlir::StringAttr &name,
                                   ProgramKindAttr &kind);
void printNameAndKind(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::StringAttr name,
                      ProgramKindAttr kind);

} // namespace dtc::graph
