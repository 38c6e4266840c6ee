#include "frontends/torch/hints.h"

#include "dialects/graph/graph.h"

using namespace mlir;
using namespace dtc::graph;
using dtc::lang::Datum;

namespace dtc::torch {
namespace {

/// The dimension of `to` that is all of dimension `dim` of `from`, if a reshape leaves it whole.
std::optional<int64_t> dimAfterReshape(DimsRef from, int64_t dim, DimsRef to) {
  for (int64_t candidate : range(0, std::ssize(to)))
    if (to[candidate] == from[dim] &&
        product(to.take_front(candidate)) == product(from.take_front(dim)))
      return candidate;
  return std::nullopt;
}

/// The dimension along which each element of `index` is its own position.
std::optional<int64_t> countingDim(Value index) {
  Operation *op = index.getDefiningOp();
  if (isa<IotaOp>(op))
    return dimAfterReshape({product(shapeOf(index))}, 0, shapeOf(index));
  auto cast = dyn_cast<MapOp>(op);
  bool isCast =
      cast && cast.getFunction() == Function::Cast && typeOf(index).getElementTypeBitWidth() >= 32;
  if (!isCast && !isa<ReshapeOp, BroadcastOp, TransposeOp>(op))
    return std::nullopt;
  std::optional<int64_t> dim = countingDim(op->getOperand(0));
  if (!dim || isCast)
    return dim;
  if (auto broadcast = dyn_cast<BroadcastOp>(op))
    return broadcast.getDims()[*dim];
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return llvm::find(transpose.getPermutation(), *dim) - transpose.getPermutation().begin();
  return dimAfterReshape(shapeOf(op->getOperand(0)), *dim, shapeOf(index));
}

Datum countingDims(const Datum::List &indices) {
  Datum::List dims;
  for (const Datum &index : indices) {
    std::optional<int64_t> dim = index.as<Value>() ? countingDim(*index.as<Value>()) : std::nullopt;
    dims.push_back(dim ? Datum{*dim} : Datum{});
  }
  return {dims};
}

Datum memoryOrderOf(const TensorMeta *meta) {
  std::optional<std::vector<int64_t>> order = meta ? meta->memoryOrder() : std::nullopt;
  if (!order)
    return {};
  Datum::List dims;
  for (int64_t dim : *order)
    dims.push_back({dim});
  return {dims};
}

} // namespace

void addHints(const Graph &graph, const Node &node, lang::LibraryCall &call) {
  if (call.positional.size() < 2)
    return;
  const auto *indices = call.positional[1].as<Datum::List>();
  if (indices && node.inputs[1].name == "indices" && StringRef(call.function).contains("index"))
    call.keywords.emplace_back("counting", countingDims(*indices));
  if (call.function == "as_strided" || call.function == "sym_stride")
    call.keywords.emplace_back("memory_order",
                               memoryOrderOf(graph.metaOf(node.inputs[0].argument)));
}

} // namespace dtc::torch
