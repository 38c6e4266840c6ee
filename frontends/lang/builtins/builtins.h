// The functions of the language that are written in C++.
#pragma once

#include "frontends/lang/eval/interpreter.h"

namespace dtc::lang {

using Operands = llvm::ArrayRef<Value>;

/// `signature` reads like "name(a, b?, *rest, **keywords)", where `b` may be left out.
void define(Heap &heap, Scope &scope, llvm::StringRef signature, Builtin::Body body);

/// `len`, `range`, `isinstance` and so on.
void definePythonFunctions(Heap &heap, Scope &scope);
/// `graph`, the dtypes, `Parameter` and `Buffer`.
void definePrimitives(Heap &heap, Scope &scope);
/// The part of `graph` that is for optimizers.
void defineUpdatePrimitives(Heap &heap, Scope &scope);
/// `graph.scan`.
void defineScan(Heap &heap, Scope &scope);
/// By the name of the receiver's type. Tensors also have the prelude's functions as methods.
llvm::StringMap<Scope *> makeMethods(Heap &heap);

/// `bool(x)`, `int(x)` and `float(x)`, which are also methods of tensors.
void defineConversions(Heap &heap, Scope &scope);
/// Adds a dict's entries, or a list of pairs.
void updateDict(Interpreter &interpreter, Dict &dict, const Value &source);

} // namespace dtc::lang
