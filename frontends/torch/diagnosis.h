// What can be said of a program before any of it is built.
#pragma once

#include "frontends/torch/archive/archive.h"
#include "frontends/torch/operator_table.h"

namespace dtc::torch {

/// Throws one InputError that lists every op that dtc lacks and every shape that depends on data.
void requireSupported(const Archive &archive, const OperatorTable &table);

/// For an archive that has no graph of evaluation: throws if it shows that one would differ.
void requireSameInBothModes(const Archive &archive);

/// Whether the node is a trace of a custom autograd.Function, whose backward pass the export lost.
bool seemsFromAutogradFunction(const Node &node);

/// The likely cause, for a loss that has no gradient.
std::string guessWhereGradientsEnd(const Program &program);

/// Whether the program has dropouts or batch norms, and none of them is in training mode.
bool looksExportedInEvalMode(const Program &program);

/// The first op that draws random numbers even in evaluation, or null.
const Node *findLastingRandomness(const Program &program, const OperatorTable &table);

} // namespace dtc::torch
