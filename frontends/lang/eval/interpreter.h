// Runs code in the model language: loads files, calls functions and reports errors.
#pragma once

#include "frontends/lang/eval/trace.h"
#include "frontends/lang/values/heap.h"

#include <filesystem>

namespace dtc::lang {

/// The folder of the library: beside the installed programs, or else in the source tree.
const std::filesystem::path &libraryFolder();

/// A refusal of the arguments, which makes sense without the library's line that noticed it.
class Refusal : public Error {
public:
  using Error::Error;
};

class Interpreter {
public:
  static constexpr size_t kMaxCallDepth = 200;

  explicit Interpreter(mlir::MLIRContext &context);
  Interpreter(const Interpreter &) = delete;
  Interpreter &operator=(const Interpreter &) = delete;

  //===--- Entry points ---===//

  /// Runs `body` with a fresh budget of steps, building into `trace`. Whatever goes wrong becomes
  /// an InputError at the user's innermost line; without one, it begins with `subject`, if any.
  void run(Trace &trace, std::string_view subject, llvm::function_ref<void()> body);
  /// Likewise, building into the Setup.
  void run(std::string_view subject, llvm::function_ref<void()> body);

  //===--- For use inside `run` ---===//

  /// A file of the user's. Each file runs once.
  File &load(const std::string &path) { return load(path, /*inLibrary=*/false); }
  /// The file that a dotted name stands for, beside the file that is running or in the library.
  File &import(const std::string &name);

  Value call(const Value &callee, const Arguments &arguments);
  Value callPrelude(std::string_view name, llvm::ArrayRef<Value> positional);
  /// Empty if there is none of that name.
  std::optional<Value> findAttribute(const Value &object, std::string_view name);
  Value attribute(const Value &object, std::string_view name);
  /// `name` must live as long as the interpreter.
  void setAttribute(const Value &object, std::string_view name, const Value &value);

  Trace &trace() { return *currentTrace; }
  /// The trace's builder, placed at the user's innermost line.
  graph::Builder &builder();
  /// A tensor, a parameter or a buffer as a value of the trace; a plain number as a scalar.
  graph::Tensor tensor(const Value &value, std::string_view what);

  /// Notes the place that the innermost call has reached.
  void moveTo(const Position &position) { frames.back() = position; }
  /// Makes a variable that all code sees, such as `training`.
  void setGlobal(std::string_view name, const Value &value) { builtins->set(name, value); }

  Heap heap;
  Setup setup;
  /// How deep the evaluation of expressions and blocks has gone, over all calls.
  int nesting = 0;

private:
  struct LoadedFile {
    std::unique_ptr<SourceFile> source;
    std::unique_ptr<ast::Tree> tree;
    File *variables = nullptr;
    bool isComplete = false;
  };

  File &load(const std::string &path, bool inLibrary);
  void pushFrame(const Position &position);
  Value callFunction(const Function &function, const Arguments &arguments);
  Value callModule(Module &module, const Arguments &arguments);
  const Scope *methodsOf(const Value &object) const;
  std::string describeFailure(std::string cause, std::string_view subject, bool isRefusal) const;

  graph::Builder setupBuilder;
  Trace setupTrace;
  Trace *currentTrace = &setupTrace;
  /// The place reached in each active call. An error leaves them in place for its report.
  std::vector<Position> frames;
  /// By canonical path.
  std::map<std::string, LoadedFile> files;
  Scope *builtins = nullptr;
  Scope *prelude = nullptr;
  /// By the name of the type.
  llvm::StringMap<Scope *> methods;
};

} // namespace dtc::lang
