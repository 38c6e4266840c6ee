#pragma once

#include "frontends/lang/eval/interpreter.h"

namespace dtc::lang {

/// Gives paths to the modules, and names to the parameters and buffers, that the model's attributes
/// lead to, and keys to the Setup's random draws. Returns the state in the order of the attributes.
std::vector<State *> nameModel(Interpreter &interpreter, Module &model);

} // namespace dtc::lang
