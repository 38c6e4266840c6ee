#include "frontends/step/layers.h"

#include "dialects/graph/carried.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"
#include "dialects/graph/scan_builder.h"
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

constexpr llvm::StringLiteral kLinear = "Linear", kConvolution = "Conv2d";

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

/// A mark in a scan becomes one after it, over all the steps. Its features are a new stacked
/// result. Its input is a tensor of zeros that the steps add to the layer's output, so that its
/// gradient is the stack of that output's. Returns the number of scans that each such mark has
/// left.
llvm::DenseMap<mlir::Operation *, int64_t> liftMarks(graph::ProgramOp program) {
  // An attribute survives when the scan around the mark is rebuilt.
  constexpr llvm::StringLiteral kDepth = "depth";
  auto depthOf = [&](LayerOp mark) {
    auto depth = mark->getAttrOfType<mlir::IntegerAttr>(kDepth);
    return depth ? depth.getInt() : 0;
  };
  graph::editScans(program, [&](graph::ScanBuilder &scan) {
    for (mlir::Operation *op : scan.clonedOps()) {
      auto mark = mlir::dyn_cast<LayerOp>(op);
      if (!mark)
        continue;
      graph::Builder &b = scan.b;
      graph::Builder here(graph::originOf(op), op);
      b.setOrigin(here.getOrigin());
      // Until autodiff is done, `detach` keeps the zeros from being folded.
      const graph::Tensor output(here, mark.getInput());
      const graph::Tensor zeros = broadcastTo(graph::constant(b, 0.0, output.elementType()),
                                              graph::join({{scan.steps}, output.shape()}));
      const mlir::Value probe = graph::map(graph::Function::Detach, {zeros});
      const mlir::Value step = scan.slice(probe);
      if (depthOf(mark) > 0)
        output.value().replaceAllUsesWith(step);
      else
        mark.replaceAllUsesWith((output + output.wrap(step)).value());
      auto lifted = LayerOp::create(b, probe.getType(), probe, scan.stack(mark.getFeatures(), b),
                                    mark.getKindAttr(), mark.getWeightAttr(), mark.getBiasAttr());
      lifted->setAttr(kDepth, b.getI64IntegerAttr(depthOf(mark) + 1));
      mark.erase();
    }
  });
  llvm::DenseMap<mlir::Operation *, int64_t> depths;
  for (LayerOp mark : program.getOps<LayerOp>()) {
    depths[mark] = depthOf(mark);
    mark->removeAttr(kDepth);
  }
  return depths;
}

class LayerFinder {
public:
  LayerFinder(const Recipe::Preconditioner &preconditioner, graph::ProgramOp program)
      : preconditioner(preconditioner), program(program),
        module(program->getParentOfType<mlir::ModuleOp>()), states(module),
        depths(liftMarks(program)) {
    program.walk([&](mlir::Operation *op) {
      if (ScopeAttr scope = graph::scopeOf(op))
        scopes.insert(scope);
    });
  }

  std::vector<Layer> run(const llvm::DenseSet<mlir::Value> &reached) {
    findSkippedModules();
    refuseUnmarkedModules();
    if (graph::microBatchesOf(program) > 1)
      refuseLayersWithoutExamples(reached);
    for (LayerOp mark : program.getOps<LayerOp>())
      if (reached.contains(mark.getInput()) && isWanted(mark))
        add(mark);
    auto isLstm = [&](LayerOp mark) { return mark.getKind() == "lstm" && isWanted(mark); };
    if (preconditioner.includeLstm && llvm::none_of(program.getOps<LayerOp>(), isLstm))
      mlir::emitWarning(module.getLoc())
          << preconditioner.origin("preconditioner.include_lstm")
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
      throw preconditioner.error(
          "preconditioner",
          "there is no layer to precondition: that needs a Linear or Conv2d module, "
          "or with include_lstm an LSTM, that is neither frozen nor skipped");
    return result;
  }

private:
  void findSkippedModules() {
    const std::vector<std::string> &globs = preconditioner.skipLayers;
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
        throw preconditioner.error("preconditioner.skip_layers",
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
        throw preconditioner.error(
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
      auto mark = mlir::dyn_cast<LayerOp>(op);
      if (mark && !isFromData(mark) && reached.contains(mark.getInput()) && isWanted(mark))
        throw preconditioner.error(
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
    if (mark.getKind() == "lstm")
      return preconditioner.includeLstm;
    if (mark.getKind() == "conv" && scope.getClassName() == kConvolution && depths.lookup(mark) > 0)
      throw preconditioner.error(
          "preconditioner",
          fmt::format("the Conv2d '{}' runs in the cell of a scan, where it cannot be "
                      "preconditioned; add it to skip_layers",
                      scope.getPath().str()));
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
    // The steps of an LSTM are one call, whose statistics are their sum.
    const bool isLstm = mark.getKind() == "lstm";
    const int64_t timeDims = isLstm ? mark.getType().getRank() - 2 : depths.lookup(mark);
    layer.callCount += graph::product(graph::shapeOf(mark).take_front(timeDims - isLstm));
    layer.calls.push_back(
        {.mark = mark,
         .timeDims = timeDims,
         .convolution = mark.getKind() == "conv" ? convolutionOf(mark) : nullptr});
  }

  const Recipe::Preconditioner &preconditioner;
  graph::ProgramOp program;
  mlir::ModuleOp module;
  mlir::SymbolTable states;
  /// For each mark, how many scans it was in.
  llvm::DenseMap<mlir::Operation *, int64_t> depths;
  llvm::SetVector<ScopeAttr> scopes;
  /// The paths of the modules that `skip_layers` covers.
  llvm::StringSet<> skipped;
  /// By weight and bias.
  llvm::MapVector<std::pair<mlir::Attribute, mlir::Attribute>, Layer> layers;
};

} // namespace

std::vector<Layer> findLayers(const Recipe::Preconditioner &preconditioner, graph::OutputOp loss) {
  if (preconditioner.name.empty())
    return {};
  LayerFinder finder(preconditioner, loss->getParentOfType<graph::ProgramOp>());
  return finder.run(graph::reachedByGradient(loss.getValue()));
}

} // namespace dtc
