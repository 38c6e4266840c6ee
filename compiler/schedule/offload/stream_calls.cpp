#include "compiler/analysis/aliases.h"
#include "compiler/analysis/liveness.h"
#include "compiler/analysis/stream_scratch.h"
#include "compiler/schedule/offload/steps.h"
#include "dialects/plan/plan.h"

using namespace mlir;

namespace dtc::offload {
namespace {

using namespace transfer;

/// Whether any stretch of the call can run alone, on that stretch of each tensor and all scalars.
bool isElementwise(kernel::CallOp call, kernel::LoopsOp loops) {
  if (!loops || !loops.isFlat() || call.getNumCalls() != 1)
    return false;
  SmallVector<Value> tensors = call.getOperands();
  llvm::append_range(tensors, call.getResults());
  auto isPlain = [&](auto access) {
    Value tensor = tensors[cast<BlockArgument>(access.getBuffer()).getArgNumber()];
    int64_t elements = graph::typeOf(tensor).getNumElements(), stride = access.getStrides().front();
    return access.getOffset() == 0 && stride <= 1 &&
           elements == (stride == 1 ? call.getExtents().front() : 1);
  };
  return llvm::all_of(*loops.getBody(), [&](Operation &op) {
    if (auto load = dyn_cast<kernel::LoadOp>(op))
      return !load.getShift() && isPlain(load);
    if (auto store = dyn_cast<kernel::StoreOp>(op))
      return isPlain(store);
    return isa<kernel::ConstantOp, kernel::ApplyOp>(op);
  });
}

/// The ops before or after `op` up to the next that does work.
SmallVector<Operation *> neighboursOf(Operation *op, bool isAfter) {
  SmallVector<Operation *> ops;
  while ((op = isAfter ? op->getNextNode() : op->getPrevNode()) &&
         (isAlias(op) || isPreset(op) || (isAfter ? isa<SwapOutOp>(op) : isa<SwapInOp>(op))))
    ops.push_back(op);
  return ops;
}

void stream(kernel::CallOp call, kernel::LoopsOp loops, int64_t piece) {
  SmallVector<Operation *> before = neighboursOf(call, /*isAfter=*/false);
  SmallVector<Operation *> after = neighboursOf(call, /*isAfter=*/true);
  auto isLarge = [](Value value) { return graph::typeOf(value).getNumElements() > 1; };

  SmallVector<int64_t> places;
  SmallVector<Value> operands, results;
  for (Value operand : call.getOperands()) {
    auto swapIn = rootOf(operand).getDefiningOp<SwapInOp>();
    if (isLarge(operand) && llvm::is_contained(before, swapIn) && usesOf(swapIn).size() == 1) {
      places.push_back(swapIn.getOffset());
    } else {
      places.push_back(StreamOp::kInArena);
      operands.push_back(operand);
    }
  }
  SmallVector<Operation *> swapOuts;
  for (Value result : call.getResults()) {
    SmallVector<OpOperand *> uses = usesOf(result);
    auto swapOut = uses.size() == 1 ? dyn_cast<SwapOutOp>(uses.front()->getOwner()) : nullptr;
    if (isLarge(result) && llvm::is_contained(after, swapOut)) {
      places.push_back(swapOut.getOffset());
      swapOuts.push_back(swapOut);
    } else {
      places.push_back(StreamOp::kInArena);
      results.push_back(result);
    }
  }
  if (operands.size() + results.size() == places.size())
    return;

  graph::Builder b(graph::originOf(call), call);
  auto scratch = RankedTensorType::get({Scratch::kSets * Scratch(loops, places, piece).setBytes},
                                       b.getI8Type());
  auto streamed = StreamOp::create(b, ValueRange(results).getTypes(), scratch, call.getKernel(),
                                   operands, call.getExtents().front(), piece, places);
  IRRewriter rewriter(b);
  rewriter.replaceAllUsesWith(results, streamed.getOutputs());
  for (Operation *swapOut : swapOuts)
    swapOut->erase();
  SmallVector<Operation *> aliases(call->getUsers());
  for (size_t i = 0; i < aliases.size(); ++i)
    llvm::append_range(aliases, aliases[i]->getUsers());
  for (Operation *alias : llvm::reverse(aliases))
    alias->erase();
  call.erase();
}

/// Pieces are measured in f32, and start at aligned offsets whatever their type.
int64_t elementsOfPiece(int64_t bytes) {
  return static_cast<int64_t>(
      llvm::alignTo(std::max<int64_t>(bytes / 4, 1), plan::PlanDialect::kAlignment));
}

} // namespace

bool isStreamable(Operation *op, int64_t pieceBytes, SymbolTableCollection &symbols) {
  auto call = dyn_cast_if_present<kernel::CallOp>(op);
  return call && call.getExtents().front() > Scratch::kSets * elementsOfPiece(pieceBytes) &&
         isElementwise(call, dyn_cast<kernel::LoopsOp>(call.getDefinition(symbols)));
}

void streamLargeCalls(Block &code, int64_t pieceBytes) {
  SymbolTableCollection symbols;
  for (kernel::CallOp call : llvm::to_vector(code.getOps<kernel::CallOp>()))
    if (isStreamable(call, pieceBytes, symbols))
      stream(call, cast<kernel::LoopsOp>(call.getDefinition(symbols)), elementsOfPiece(pieceBytes));
  removeNeedlessTransfers(code);
}

} // namespace dtc::offload
