#include "frontends/step/published_weights.h"

#include "formats/weights/locate.h"
#include "frontends/step/parameters.h"
#include "support/glob.h"

#include <filesystem>

namespace dtc {
namespace {

using weights::ModelTensor;
using Writes = llvm::StringMap<graph::WriteOp>;

ModelTensor describe(const Recipe::Model &table, graph::StateOp state, const Writes &writes) {
  ModelTensor tensor{.names = namesOf(state),
                     .spec = graph::specOf(state.getType()),
                     .isParameter = state.getRole() == graph::Role::Parameter,
                     .hasOwnValues = state.getPieces() || writes.contains(state.getSymName())};
  tensor.isLoaded =
      state.getRole() != graph::Role::Constant && !weights::isFresh(table, tensor.names);
  if (!tensor.isLoaded && !tensor.hasOwnValues)
    throw table.error("model.fresh",
                      fmt::format("'{}' has no values of its own in {}, as after an export on the "
                                  "meta device; make that layer on the CPU, and export again",
                                  tensor.names.front(), table.source));
  return tensor;
}

void checkFresh(const Recipe::Model &table, const std::vector<ModelTensor> &model) {
  std::vector<std::string> names;
  for (const ModelTensor &tensor : model)
    llvm::append_range(names, tensor.names);
  for (const std::string &glob : table.fresh)
    if (llvm::none_of(names, [&](const std::string &name) { return matchesGlob(glob, name); }))
      throw table.error("model.fresh", fmt::format("'{}' matches no parameter or buffer{}", glob,
                                                   suggestGlob(glob, names)));
}

/// A recipe that states its shapes compiles on a machine that has neither data nor weights.
bool mayWaitForRun(const Recipe::Model &table, bool areShapesStated) {
  std::error_code ignored;
  return hasExtension(table.source, ".dt") && areShapesStated &&
         !std::filesystem::exists(table.weights, ignored);
}

mlir::ArrayAttr toAttribute(mlir::Builder b, const std::vector<fb::PieceT> &pieces) {
  return b.getArrayAttr(llvm::map_to_vector(pieces, [&](const auto &piece) -> mlir::Attribute {
    return graph::PieceAttr::get(
        b.getContext(), piece.path, piece.file_bytes, piece.file_offset,
        nameOf(toDType(piece.dtype)), b.getDenseI64ArrayAttr(piece.strides),
        b.getDenseI64ArrayAttr(piece.start), b.getDenseI64ArrayAttr(piece.shape));
  }));
}

} // namespace

void attachWeights(const Recipe::Model &table, bool areShapesStated, mlir::ModuleOp module) {
  if (table.weights.empty()) {
    if (!table.weightRules.empty() || !table.fresh.empty())
      throw table.error(table.fresh.empty() ? "model.weight_rules" : "model.fresh",
                        "this applies to model.weights, which is not set");
    return;
  }
  Writes writes;
  for (auto write :
       graph::ProgramOp::find(module, graph::ProgramKind::Init).getOps<graph::WriteOp>())
    writes[write.getState()] = write;
  auto states = llvm::to_vector(module.getOps<graph::StateOp>());
  std::vector<ModelTensor> model;
  for (graph::StateOp state : states)
    model.push_back(describe(table, state, writes));
  checkFresh(table, model);

  PiecesByState pieces;
  if (mayWaitForRun(table, areShapesStated))
    mlir::emitWarning(module.getLoc()) << fmt::format(
        "{}: model.weights is not here, so it is checked when the run starts", table.weights);
  else
    pieces = weights::locate(table, model);

  for (auto [state, tensor] : llvm::zip_equal(states, model)) {
    if (!tensor.isLoaded)
      continue;
    if (graph::WriteOp write = writes.lookup(state.getSymName()))
      write.erase();
    if (auto found = pieces.find(tensor.names.front()); found != pieces.end())
      state.setPiecesAttr(toAttribute(mlir::Builder(module), found->second));
  }
}

} // namespace dtc
