// Reads the two texts in which PyTorch says where a node came from.
#pragma once

#include "frontends/torch/archive/program.h"

namespace dtc::torch {

/// From `nn_module_stack`, which is "key,path,class" for each module, joined by ";".
std::vector<ModuleCall> parseModuleStack(std::string_view stack);

/// The file and the line of a traceback's innermost frame, passing over PyTorch's own if it can.
std::pair<std::string, int64_t> parseStackTrace(std::string_view trace);

/// Whether a traceback shows a line such as `margin if self.training else 0`. Choices about
/// dropout, running statistics or gradients do not count, since evaluation is right despite them.
bool choosesByMode(std::string_view trace);

/// Sets each node's `inFunction` from its traceback.
///
/// A traceback has a frame for each running function named `forward`. Each of the node's modules
/// explains one, and so does each call such as `super().forward(x)`. A frame that is left over
/// belongs to an autograd.Function, to a module that is no part of the model, or to a plain
/// function of that name.
void markFunctions(std::vector<Node> &nodes, const std::vector<std::string> &traces);

} // namespace dtc::torch
