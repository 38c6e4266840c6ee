#include "frontends/lang/eval/interpreter.h"

#include "dialects/dist/dist.h"
#include "frontends/lang/builtins/builtins.h"
#include "frontends/lang/eval/arguments.h"
#include "frontends/lang/eval/evaluator.h"
#include "frontends/lang/eval/tensor_math.h"
#include "frontends/lang/syntax/parser.h"
#include "support/nearest_name.h"
#include "support/source_file.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SaveAndRestore.h"

namespace fs = std::filesystem;

namespace dtc::lang {
namespace {

using DefinitionKind = ast::Definition::Kind;

constexpr size_t kMaxCallersShown = 4;

bool isUsers(const Position &position) { return position.file && !position.file->inLibrary; }

bool isFile(const fs::path &path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

std::string canonicalPath(const fs::path &path) {
  std::error_code error;
  fs::path canonical = fs::canonical(path, error);
  return error ? path : canonical;
}

const Scope *attributesOf(const Value &object) {
  if (const Module *module = object.as<Module>())
    return module;
  return object.as<File>();
}

} // namespace

const fs::path &libraryFolder() {
  static const fs::path folder = [] {
    fs::path program = llvm::sys::fs::getMainExecutable("", nullptr);
    fs::path installed = program.parent_path().parent_path() / "share/dtc/lib";
    return isFile(installed / "tensor.dt") ? installed : fs::path(DTC_SOURCE_LIBRARY);
  }();
  return folder;
}

Interpreter::Interpreter(mlir::MLIRContext &context)
    : setupBuilder(graph::Origin(mlir::UnknownLoc::get(&context), graph::Phase::Forward), &context),
      setupTrace(Trace::Kind::Setup, setup, setupBuilder), builtins(heap.scope(nullptr)),
      prelude(builtins) {
  context.loadDialect<graph::GraphDialect, dist::DistDialect>();
  setupBuilder.setInsertionPointToEnd(&setup.ops);
  definePythonFunctions(heap, *builtins);
  definePrimitives(heap, *builtins);
  methods = makeMethods(heap);
  run("the library", [&] { prelude = &import("tensor"); });
}

void Interpreter::run(Trace &trace, std::string_view subject, llvm::function_ref<void()> body) {
  llvm::SaveAndRestore outer(currentTrace, &trace);
  heap.resetBudget();
  frames = {Position{}};
  setGlobal("training", trace.training);
  try {
    body();
  } catch (const Refusal &error) {
    throw InputError("{}", describeFailure(error.what(), subject, /*isRefusal=*/true));
  } catch (const graph::ShapeError &error) {
    throw InputError("{}", describeFailure(error.what(), subject, /*isRefusal=*/true));
  } catch (const Error &error) {
    throw InputError("{}", describeFailure(error.what(), subject, /*isRefusal=*/false));
  }
}

void Interpreter::run(std::string_view subject, llvm::function_ref<void()> body) {
  run(setupTrace, subject, body);
}

std::string Interpreter::describeFailure(std::string cause, std::string_view subject,
                                         bool isRefusal) const {
  if (const Position &innermost = frames.back();
      !isRefusal && innermost.file && innermost.file->inLibrary)
    cause +=
        fmt::format(" (in the library, at {}:{})",
                    fs::path(innermost.file->path).lexically_relative(libraryFolder()).string(),
                    innermost.line());
  std::vector<Position> places;
  for (const Position &frame : llvm::reverse(frames))
    if (isUsers(frame) && !llvm::is_contained(places, frame))
      places.push_back(frame);
  if (places.empty())
    return subject.empty() ? cause : fmt::format("{}: {}", subject, cause);
  std::string report = places.front().report(cause);
  for (const Position &caller : llvm::ArrayRef(places).drop_front().take_front(kMaxCallersShown))
    report += "\n  called from " + caller.str();
  return report;
}

File &Interpreter::import(const std::string &name) {
  std::string relative = name;
  std::ranges::replace(relative, '.', '/');
  relative += ".dt";
  if (const SourceFile *importer = frames.back().file) {
    fs::path beside = fs::path(importer->path).parent_path() / relative;
    // A user's optim.dt may import the library's.
    if (isFile(beside) && beside != importer->path)
      return load(beside, importer->inLibrary);
  }
  if (!isFile(libraryFolder() / relative))
    throw Error("cannot import '{}': there is no {} beside this file or in {}", name, relative,
                libraryFolder().string());
  return load(libraryFolder() / relative, /*inLibrary=*/true);
}

File &Interpreter::load(const std::string &path, bool inLibrary) {
  std::string key = canonicalPath(path);
  if (auto known = files.find(key); known != files.end()) {
    if (!known->second.isComplete)
      throw Error("{} imports itself, directly or through other files", path);
    return *known->second.variables;
  }
  auto source = std::make_unique<SourceFile>(path, readSourceFile(path), inLibrary);
  std::unique_ptr<ast::Tree> tree = parse(*source);
  LoadedFile &file = files[key] = {std::move(source), std::move(tree), heap.scope<File>(prelude)};
  file.variables->name = fs::path(path).stem();

  llvm::SaveAndRestore outer(currentTrace, &setupTrace);
  pushFrame({file.source.get(), 0});
  execute(*this, *file.variables, file.tree->body);
  frames.pop_back();
  file.isComplete = true;
  return *file.variables;
}

void Interpreter::pushFrame(const Position &position) {
  if (frames.size() > kMaxCallDepth)
    throw Error("calls are nested more than {} deep; is a recursion endless?", kMaxCallDepth);
  frames.push_back(position);
}

Value Interpreter::call(const Value &callee, const Arguments &arguments) {
  if (const Function *function = callee.as<Function>())
    return callFunction(*function, arguments);
  if (const Builtin *builtin = callee.as<Builtin>())
    return builtin->body(*this, bindArguments(heap, builtin->name, builtin->parameters,
                                              builtin->defaults, arguments));
  if (Module *module = callee.as<Module>())
    return callModule(*module, arguments);
  const Method *method = callee.as<Method>();
  if (!method)
    throw wrongType("what is called", "a function or a module", callee);
  Arguments withReceiver = arguments;
  withReceiver.positional.insert(withReceiver.positional.begin(), method->receiver);
  return call(method->function, withReceiver);
}

Value Interpreter::callPrelude(std::string_view name, llvm::ArrayRef<Value> positional) {
  return call(*prelude->lookUp(name), {llvm::SmallVector<Value, 4>(positional)});
}

Value Interpreter::callFunction(const Function &function, const Arguments &arguments) {
  const ast::Definition &definition = *function.definition;
  if (ast::Definition::isUpdate(definition.kind) && trace().kind != Trace::Kind::Update)
    throw Error("an optimizer is named in the recipe; only another optimizer can call it");
  llvm::SmallVector<Value> values =
      bindArguments(heap, function.name, definition.parameters, function.defaults, arguments);
  Module *module = nullptr;
  if (definition.kind == DefinitionKind::Module) {
    module = heap.scope<Module>(function.closure);
    module->module = module;
    module->type = &function;
    trace().enter(*module);
  }
  Scope &scope = module ? *module : *heap.scope(function.closure);
  for (auto [parameter, value] : llvm::zip(definition.parameters, values))
    scope.set(parameter.name, value, /*isTemporary=*/isNamed(parameter));

  pushFrame(definition.position);
  Value result = ast::Definition::isUpdate(definition.kind)
                     ? executeOptimizer(*this, scope, definition)
                     : execute(*this, scope, definition.body);
  frames.pop_back();
  if (!module)
    return result;
  trace().leave();
  module->isBuilt = true;
  return module;
}

Value Interpreter::callModule(Module &module, const Arguments &arguments) {
  const Value *forward = module.find("forward");
  if (!forward)
    throw Error("the module {} cannot be called: it has no forward", module.className());
  // A frame of its own ends the descent if `forward` is the module itself.
  bool isIndirect = !forward->is<Function>();
  if (isIndirect)
    pushFrame(Position(frames.back()));
  trace().enter(module);
  Value result = call(Value(*forward), arguments);
  trace().leave();
  if (isIndirect)
    frames.pop_back();
  return result;
}

const Scope *Interpreter::methodsOf(const Value &object) const {
  return object.is<Module>() ? nullptr : methods.lookup(typeName(object));
}

std::optional<Value> Interpreter::findAttribute(const Value &object, std::string_view name) {
  if (const Scope *attributes = attributesOf(object)) {
    const Value *value = attributes->find(name);
    return value ? std::optional(*value) : std::nullopt;
  }
  const Value *function = nullptr;
  if (object.isTensor()) {
    if (name == "shape")
      return heap.ints(typeOf(object).getShape());
    if (name == "ndim")
      return typeOf(object).getRank();
    if (name == "dtype")
      return graph::dtypeOf(typeOf(object).getElementType());
    if (name == "T")
      return callPrelude("t", {object});
    function = prelude->find(name);
  }
  if (const Scope *table = function ? nullptr : methodsOf(object))
    function = table->lookUp(name);
  if (!function || !(function->is<Function>() || function->is<Builtin>()))
    return std::nullopt;
  auto *method = heap.make<Method>();
  method->function = *function;
  method->receiver = object;
  return method;
}

Value Interpreter::attribute(const Value &object, std::string_view name) {
  if (std::optional<Value> value = findAttribute(object, name))
    return *value;
  std::vector<std::string> names;
  if (object.isTensor())
    names = {"shape", "ndim", "dtype"};
  for (const Scope *scope : {attributesOf(object), methodsOf(object),
                             static_cast<const Scope *>(object.isTensor() ? prelude : nullptr)})
    if (scope)
      llvm::append_range(names, scope->names());
  const File *file = object.as<File>();
  throw Error("{} has no attribute '{}'{}", file ? file->name : typeName(object), name,
              didYouMean(name, names));
}

void Interpreter::setAttribute(const Value &object, std::string_view name, const Value &value) {
  Module *module = object.as<Module>();
  if (!module)
    throw wrongType("what has an attribute assigned", "a module", object);
  if (module->path)
    throw Error("a module cannot change once the model is built; keep what must last in a Buffer");
  if (module->isBuilt)
    attribute(object, name); // Refuses a misspelt name.
  module->set(name, value);
}

graph::Builder &Interpreter::builder() {
  auto user = llvm::find_if(llvm::reverse(frames), isUsers);
  // The first frame stands for the caller in C++.
  return trace().builderAt(user != frames.rend() ? *user : frames[frames.size() > 1]);
}

graph::Tensor Interpreter::tensor(const Value &value, std::string_view what) {
  // An op costs far more time and memory than an expression does.
  constexpr size_t kStepsPerOperand = 8;
  heap.spend(kStepsPerOperand);
  graph::Builder &b = builder();
  if (const Tensor *tensor = value.as<Tensor>())
    return {b, trace().adopt(tensor->value)};
  if (State *state = value.as<State>())
    return {b, trace().read(*state)};
  if (!value.isNumber())
    throw wrongType(what, "a tensor", value);
  return literalOf(*this, value, std::nullopt);
}

} // namespace dtc::lang
