#include "frontends/step/layers.h"

#include "dialects/graph/carried.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"
#include "frontends/step/parameters.h"
#include "support/glob.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

#include <set>

namespace dtc {
namespace {

using graph::LayerOp;
using graph::ScopeAttr;
using graph::StateOp;

constexpr llvm::StringLiteral kLinear = "Linear", kConvolution = "Conv2d", kLstm = "LSTM";

/// Adds `path` and the paths above it. Containers such as lists are never called, so they appear
/// in no scope.
void addPaths(llvm::StringRef path, std::set<std::string> &names) {
  for (; !path.empty(); path = path.contains('.') ? path.rsplit('.').first : "")
    names.insert(path.str());
}

/// The paths and classes of the module of `scope` and of those around it.
std::set<std::string> namesAround(ScopeAttr scope) {
  std::set<std::string> names;
  for (; scope; scope = scope.getParent()) {
    names.insert(scope.getClassName().str());
    addPaths(scope.getPath(), names);
  }
  return names;
}

graph::ConvolveOp convolutionOf(LayerOp mark) {
  mlir::Operation *op = mark.getInput().getDefiningOp();
  if (mark.getBiasAttr())
    op = op->getOperand(0).getDefiningOp();
  return mlir::dyn_cast_if_present<graph::ConvolveOp>(op);
}

/// The mark of an LSTM's input covers all time steps at once, and those of its state follow it.
LayerOp oneTimeStep(LayerOp mark) {
  for (mlir::Operation *op = mark; op; op = op->getNextNode())
    if (auto step = mlir::dyn_cast<LayerOp>(op); step && step.getType().getRank() == 2)
      return step;
  return mark;
}

class LayerFinder {
public:
  LayerFinder(const Recipe &recipe, graph::ProgramOp program)
      : recipe(recipe), program(program), module(program->getParentOfType<mlir::ModuleOp>()),
        states(module) {
    for (mlir::Operation &op : *program.getBody())
      if (ScopeAttr scope = graph::scopeOf(&op))
        scopes.insert(scope);
  }

  std::vector<Layer> run(const llvm::DenseSet<mlir::Value> &reached) {
    findSkippedModules();
    refuseUnmarkedModules();
    if (graph::microBatchesOf(program) > 1)
      refuseLayersWithoutExamples(reached);
    for (LayerOp mark : program.getOps<LayerOp>())
      if (reached.contains(mark) && isWanted(mark))
        add(mark);
    auto isRecurrent = [&](LayerOp mark) {
      return mark.getKind() == "recurrent" && isWanted(mark);
    };
    if (recipe.preconditioner.includeLstm && llvm::none_of(program.getOps<LayerOp>(), isRecurrent))
      mlir::emitWarning(module.getLoc())
          << recipe.origin("preconditioner.include_lstm")
          << ": preconditioner.include_lstm: this has no effect without an LSTM to precondition";

    llvm::DenseMap<mlir::Operation *, int> owners;
    for (const Layer &layer : llvm::make_second_range(layers))
      for (StateOp parameter : {layer.weight, layer.bias})
        ++owners[parameter];
    std::vector<Layer> result;
    for (Layer &layer : llvm::make_second_range(layers))
      if (owners[layer.weight] == 1 && (!layer.bias || owners[layer.bias] == 1))
        result.push_back(std::move(layer));
    if (result.empty())
      throw recipe.error("preconditioner",
                         "there is no layer to precondition: that needs a Linear or Conv2d module, "
                         "or with include_lstm an LSTM, that is neither frozen nor skipped");
    return result;
  }

private:
  void findSkippedModules() {
    const std::vector<std::string> &globs = recipe.preconditioner.skipLayers;
    auto matches = [](const std::string &glob, const std::set<std::string> &names) {
      return llvm::any_of(names, [&](const std::string &name) { return matchesGlob(glob, name); });
    };
    std::set<std::string> all;
    for (ScopeAttr scope : scopes) {
      std::set<std::string> names = namesAround(scope);
      if (llvm::any_of(globs, [&](const std::string &glob) { return matches(glob, names); }))
        skipped.insert(scope.getPath());
      all.merge(names);
    }
    for (StateOp state : module.getOps<StateOp>())
      for (llvm::StringRef name : namesOf(state))
        if (name.contains('.'))
          addPaths(name.rsplit('.').first, all);
    for (const std::string &glob : globs)
      if (!matches(glob, all))
        throw recipe.error("preconditioner.skip_layers",
                           fmt::format("'{}' matches no module's name or class{}", glob,
                                       suggestGlob(glob, {all.begin(), all.end()})));
  }

  /// A layer that is written out as products has no mark, and would go unpreconditioned.
  void refuseUnmarkedModules() {
    llvm::StringSet<> marked, trained;
    for (LayerOp mark : program.getOps<LayerOp>())
      if (ScopeAttr scope = graph::scopeOf(mark))
        marked.insert(scope.getPath());
    for (StateOp state : module.getOps<StateOp>())
      if (state.getTrainable())
        trained.insert_range(namesOf(state));
    for (ScopeAttr scope : scopes) {
      llvm::StringRef path = scope.getPath();
      if (llvm::is_contained({kLinear, kConvolution}, scope.getClassName()) &&
          !marked.contains(path) && !skipped.contains(path) &&
          trained.contains((path + ".weight").str()))
        throw recipe.error(
            "preconditioner",
            fmt::format("the {} '{}' does not call linear or conv2d on its parameters, so its "
                        "inputs are unknown; export without decompositions, or add it to "
                        "skip_layers",
                        scope.getClassName().str(), path.str()));
    }
  }

  /// Where the model is traced on one micro-batch, such a layer would see the same rows in each.
  void refuseLayersWithoutExamples(const llvm::DenseSet<mlir::Value> &reached) const {
    llvm::DenseSet<mlir::Operation *> fromData;
    auto isFromData = [&](mlir::Value x) { return fromData.contains(x.getDefiningOp()); };
    for (mlir::Operation &op : *graph::ProgramOp(program).getBody()) {
      if (graph::bringsRows(&op) || llvm::any_of(op.getOperands(), isFromData))
        fromData.insert(&op);
      // A recurrent layer's first state holds no data, but has a row for each example.
      auto mark = mlir::dyn_cast<LayerOp>(op);
      if (mark && !isFromData(mark) && mark.getKind() != "recurrent" && reached.contains(mark) &&
          isWanted(mark))
        throw recipe.error(
            "preconditioner",
            fmt::format("the layer '{}' sees no data, so its statistics do not add up over the "
                        "micro-batches of a model that couples examples; add it to skip_layers",
                        graph::scopeOf(mark).getPath().str()));
    }
  }

  StateOp stateOf(mlir::FlatSymbolRefAttr name) const {
    return name ? states.lookup<StateOp>(name.getAttr()) : nullptr;
  }

  bool isWanted(LayerOp mark) const {
    ScopeAttr scope = graph::scopeOf(mark);
    StateOp weight = stateOf(mark.getWeightAttr()), bias = stateOf(mark.getBiasAttr());
    if (!scope || skipped.contains(scope.getPath()) || !weight.getTrainable() ||
        (bias && !bias.getTrainable()))
      return false;
    if (mark.getKind() == "recurrent")
      return scope.getClassName() == kLstm && recipe.preconditioner.includeLstm &&
             !weight.getSymName().contains("weight_hr_");
    if (mark.getKind() == "conv") {
      graph::ConvolveOp convolution = convolutionOf(mark);
      return scope.getClassName() == kConvolution && convolution && convolution.getGroups() == 1 &&
             mark.getType().getRank() == 4;
    }
    return mark.getKind() == "linear" && scope.getClassName() == kLinear &&
           mlir::cast<mlir::ShapedType>(weight.getType()).getRank() == 2;
  }

  void add(LayerOp mark) {
    Layer &layer = layers[{mark.getWeightAttr(), mark.getBiasAttr()}];
    layer.weight = stateOf(mark.getWeightAttr());
    layer.bias = stateOf(mark.getBiasAttr());
    bool isRecurrent = mark.getKind() == "recurrent";
    if (isRecurrent && !layer.calls.empty() &&
        graph::scopeOf(layer.calls.back().marks.back()) == graph::scopeOf(mark)) {
      layer.calls.back().marks.push_back(mark);
      return;
    }
    layer.calls.push_back(
        {.marks = {mark},
         .oneStep = isRecurrent ? oneTimeStep(mark) : mark,
         .convolution = mark.getKind() == "conv" ? convolutionOf(mark) : nullptr});
  }

  const Recipe &recipe;
  graph::ProgramOp program;
  mlir::ModuleOp module;
  mlir::SymbolTable states;
  llvm::SetVector<ScopeAttr> scopes;
  /// The paths of the modules that `skip_layers` covers.
  llvm::StringSet<> skipped;
  /// By weight and bias.
  llvm::MapVector<std::pair<mlir::Attribute, mlir::Attribute>, Layer> layers;
};

} // namespace

std::vector<Layer> findLayers(const Recipe &recipe, graph::ProgramOp program,
                              const llvm::DenseSet<mlir::Value> &reached) {
  if (recipe.preconditioner.name.empty())
    return {};
  return LayerFinder(recipe, program).run(reached);
}

} // namespace dtc
