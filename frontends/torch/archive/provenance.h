// Reads the two texts in which PyTorch says where a node came from.
#pragma once

#include "frontends/torch/archive/program.h"

namespace dtc::torch {

/// From `nn_module_stack`, which is "key,path,class" for each module, joined by ";".
std::vector<ModuleCall> parseModuleStack(std::string_view stack);

/// The file and the line of a traceback's innermost frame, passing over PyTorch's own if it can.
std::pair<std::string, int64_t> parseStackTrace(std::string_view trace);

} // namespace dtc::torch
