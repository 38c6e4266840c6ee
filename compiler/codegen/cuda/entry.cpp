// The table of calls that an entry takes is described in plan.fbs.
#include "compiler/codegen/cuda/entry.h"

#include "compiler/codegen/common/elements.h"
#include "compiler/codegen/cuda/scatter.h"
#include "compiler/codegen/cuda/teams.h"
#include "compiler/codegen/cuda/threads.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace dtc::codegen::cuda {
namespace {

enum Column : uint8_t { kFirstBlock, kExtent, kBuffers };

/// Larger parameters are allowed, but make each launch slower.
constexpr int64_t kTableWords = 4096 / 8;

/// PTX allows fewer characters than MLIR.
std::string symbolOf(kernel::LoopsOp kernel) {
  std::string symbol = "dtc_" + kernel.getSymName().str();
  std::ranges::replace_if(symbol, [](unsigned char c) { return !std::isalnum(c); }, '_');
  return symbol;
}

Block *addFunction(const fb::GeneratedT &launch, const Mapping &mapping, Builder &b) {
  MLIRContext *context = b.getContext();
  auto function =
      LLVM::LLVMFuncOp::create(b, launch.symbol,
                               LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(context),
                                                           {LLVM::LLVMPointerType::get(context)}));
  auto table = LLVM::LLVMArrayType::get(b.getI64Type(),
                                        launch.max_invocations * (kBuffers + launch.buffers));
  function.setArgAttr(0, LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(table));
  function.setArgAttr(0, LLVM::LLVMDialect::getAlignAttrName(), b.getI64IntegerAttr(8));
  markEntry(function, launch.threads, mapping.residentBlocks);
  return function.addEntryBlock(b);
}

} // namespace

void addEntry(kernel::LoopsOp kernel, int64_t mostCalls, ModuleOp module, fb::GeneratedT &launch) {
  Mapping mapping(kernel);
  launch.symbol = symbolOf(kernel);
  launch.threads = static_cast<int>(mapping.threads());
  launch.blocks = mapping.blocks;
  launch.grain =
      mapping.parallel.threads * mapping.parallel.unrolled * graph::product(mapping.widths);
  launch.buffers = static_cast<int>(kernel.getBody()->getNumArguments());
  int64_t rowWords = kBuffers + launch.buffers;
  launch.max_invocations =
      static_cast<int>(std::max<int64_t>(std::min(mostCalls, kTableWords / rowWords), 1));

  auto b = Builder::atBlockEnd(UnknownLoc::get(module.getContext()), module.getBody());
  Block *entry = addFunction(launch, mapping, b);
  b.setInsertionPointToStart(entry);
  Value table = entry->getArgument(0);
  Type i64 = b.getI64Type();
  auto cell = [&](Lanes call, int64_t column, Type type) {
    Lanes word = call * rowWords + column;
    Value address = LLVM::GEPOp::create(b, table.getType(), i64, table, word.value());
    return Lanes(b, LLVM::LoadOp::create(b, type, address));
  };

  // The last call that starts at or before this block.
  Lanes block = blockIndex(b).to<arith::ExtUIOp>(i64), call = Lanes::integer(b, 0, b.getI32Type());
  for (int left = launch.max_invocations; left > 1; left -= left / 2) {
    Lanes later = call + left / 2;
    call = select(cell(later, kFirstBlock, i64) <= block, later, call);
  }
  if (launch.max_invocations > 1)
    block = block - cell(call, kFirstBlock, i64);
  SmallVector<Value> buffers;
  for (int buffer = 0; buffer < launch.buffers; ++buffer)
    buffers.push_back(
        cell(call, kBuffers + buffer, LLVM::LLVMPointerType::get(b.getContext(), kGlobalMemory)));

  Points points(kernel, mapping, buffers, b);
  block = convert(block, points.index(0).elementType());
  if (auto scatters = kernel.getOps<kernel::ScatterOp>(); !scatters.empty())
    runScatter(*scatters.begin(), mapping, points, block);
  else
    runTeams(kernel, mapping, points, block, cell(call, kExtent, i64));
  LLVM::ReturnOp::create(b, ValueRange());
}

} // namespace dtc::codegen::cuda
