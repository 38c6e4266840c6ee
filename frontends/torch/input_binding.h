// Compares the batches that a recipe feeds with those that a program was exported for.
#pragma once

#include "dialects/graph/tensor.h"
#include "frontends/step/model.h"
#include "frontends/torch/archive/archive.h"

namespace dtc::torch {

/// Throws an InputError for an input that cannot be a batch.
std::vector<Model::Input> inputsOf(const Archive &archive);

/// The batch for each of the program's data inputs, in its working type, by its name in the graph.
/// `batchKey` is the recipe's key that set the batch size. Throws an InputError if one does not
/// fit.
std::map<std::string, mlir::Value> bindInputs(graph::Builder &b, const Archive &archive,
                                              const std::map<std::string, mlir::Value> &batches,
                                              std::string_view batchKey);

} // namespace dtc::torch
