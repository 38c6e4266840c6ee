#include "compiler/buffers/transfer_commands.h"

#include "compiler/analysis/stream_scratch.h"

using namespace mlir;

namespace dtc::offload {
namespace {

using transfer::StreamOp;

class StreamWriter {
public:
  StreamWriter(StreamOp op, ImplicitLocOpBuilder &b, function_ref<Value(Value)> bufferOf,
               kernel::LoopsOp loops)
      : op(op), b(b), loops(loops), scratch(loops, op.getPlaces(), op.getPiece()),
        scratchOffset(offsetOf(bufferOf(op.getScratch()))) {
    SmallVector<Value> tensors = op.getArguments();
    llvm::append_range(tensors, op.getOutputs());
    const Value *next = tensors.begin();
    for (int64_t place : op.getPlaces())
      inArena.push_back(place == StreamOp::kInArena ? bufferOf(*next++) : Value());
  }

  void write() {
    const int64_t pieces = llvm::divideCeilSigned(op.getExtent(), op.getPiece());
    SmallVector<Value> next = swapIn(0);
    for (int64_t piece = 0; piece < pieces; ++piece) {
      SmallVector<Value> buffers = next;
      if (piece + 1 < pieces)
        next = swapIn(piece + 1);
      plan::LaunchOp::create(b, op.getKernel(), buffers, graph::Dims{sizeOf(piece)},
                             loops.getFlops(sizeOf(piece)));
      for (size_t i = loops.getInputs(); i < buffers.size(); ++i)
        if (!inArena[i])
          plan::SwapOutOp::create(b, buffers[i], placeOf(i, piece));
    }
  }

private:
  static int64_t offsetOf(Value buffer) {
    return buffer.getDefiningOp<plan::BufferOp>().getOffset();
  }
  int64_t sizeOf(int64_t piece) {
    return std::min(op.getPiece(), op.getExtent() - piece * op.getPiece());
  }
  int64_t bytesBefore(unsigned buffer, int64_t piece) {
    return piece * op.getPiece() * Scratch::widthOf(loops, buffer);
  }
  int64_t placeOf(unsigned buffer, int64_t piece) {
    return op.getPlaces()[buffer] + bytesBefore(buffer, piece);
  }

  /// Returns the buffers of the piece's launch.
  SmallVector<Value> swapIn(int64_t piece) {
    SmallVector<Value> buffers;
    for (auto [i, whole] : llvm::enumerate(inArena)) {
      if (whole && cast<MemRefType>(whole.getType()).getNumElements() == 1) {
        buffers.push_back(whole);
        continue;
      }
      int64_t offset =
          whole ? offsetOf(whole) + bytesBefore(i, piece)
                : scratchOffset + piece % Scratch::kSets * scratch.setBytes + scratch.offsets[i];
      auto type = MemRefType::get({sizeOf(piece)}, Scratch::elementTypeOf(loops, i));
      buffers.push_back(plan::BufferOp::create(b, type, offset));
      if (!whole && static_cast<int64_t>(i) < loops.getInputs())
        plan::SwapInOp::create(b, placeOf(i, piece), buffers.back());
    }
    return buffers;
  }

  StreamOp op;
  ImplicitLocOpBuilder &b;
  kernel::LoopsOp loops;
  Scratch scratch;
  int64_t scratchOffset;
  /// For each of the kernel's buffers; null for one in offload memory.
  SmallVector<Value> inArena;
};

} // namespace

bool writeCommands(Operation *op, ImplicitLocOpBuilder &b, function_ref<Value(Value)> bufferOf,
                   SymbolTableCollection &symbols) {
  if (auto swapIn = dyn_cast<transfer::SwapInOp>(op))
    plan::SwapInOp::create(b, swapIn.getOffset(), bufferOf(swapIn));
  else if (auto swapOut = dyn_cast<transfer::SwapOutOp>(op))
    plan::SwapOutOp::create(b, bufferOf(swapOut.getValue()), swapOut.getOffset());
  else if (auto stream = dyn_cast<StreamOp>(op))
    StreamWriter(stream, b, bufferOf, stream.getDefinition(symbols)).write();
  return isa<transfer::TransferDialect>(op->getDialect());
}

} // namespace dtc::offload
