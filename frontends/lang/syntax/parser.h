#pragma once

#include "frontends/lang/syntax/ast.h"

#include <memory>

namespace dtc::lang {

/// Throws InputError at the first syntax error. The tree points into `file`.
std::unique_ptr<ast::Tree> parse(const SourceFile &file);

} // namespace dtc::lang
