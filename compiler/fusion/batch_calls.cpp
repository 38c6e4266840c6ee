// Horizontal fusion of the update: independent calls of one kernel become one launch.
//
//     m1 = @momentum(g1)    depth 1          m1, m2 = @momentum(g1, g2)
//     w1 = @step(m1)        depth 2    =>    w1, w2 = @step(m1, m2)
//     m2 = @momentum(g2)    depth 1
//     w2 = @step(m2)        depth 2
//
// An op's depth is the longest chain of calls and collectives that leads to it within the update.
// Ops of one depth do not depend on each other, so sorting by depth brings equal calls together.
// That also makes all their results live at once. So where libraries give large results, as for a
// preconditioner, the ops go in waves, and each wave begins at the depth where the last one ended.
#include "compiler/fusion/passes.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_BATCHCALLS
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

/// The end of the block, from where on all calls belong to the update.
SmallVector<Operation *> updateOf(Block &program) {
  Block::iterator first = program.end();
  auto calls = llvm::to_vector(program.getOps<kernel::CallOp>());
  for (auto call : llvm::reverse(calls)) {
    if (graph::phaseOf(call) != graph::Phase::Update)
      break;
    first = call->getIterator();
  }
  return SmallVector<Operation *>(llvm::make_pointer_range(llvm::make_range(first, program.end())));
}

/// Replaces the calls with one, in the place of the first.
void merge(ArrayRef<kernel::CallOp> calls) {
  SmallVector<Value> operands, results;
  graph::Dims extents;
  for (kernel::CallOp call : calls) {
    llvm::append_range(operands, call.getOperands());
    llvm::append_range(results, call.getResults());
    llvm::append_range(extents, call.getExtents());
  }
  kernel::CallOp first = calls.front();
  graph::Builder b(graph::originOf(first), first);
  auto merged = kernel::CallOp::create(b, ValueRange(results).getTypes(), first.getKernel(),
                                       operands, extents);
  IRRewriter(b).replaceAllUsesWith(results, merged.getResults());
  for (kernel::CallOp call : calls)
    call.erase();
}

int64_t bytesFromLibrary(Operation *op, SymbolTableCollection &symbols) {
  auto call = dyn_cast<kernel::CallOp>(op);
  return call && isa<kernel::Library>(call.getDefinition(symbols))
             ? graph::bytesOf(call.getResult(0))
             : 0;
}

void batchCalls(Block &program, SymbolTableCollection &symbols) {
  constexpr int64_t kWaveBytes = 64 << 20;
  // Work has even depths. The aliases and writes of its results lie at the odd depth after it.
  DenseMap<Operation *, int64_t> depths;
  std::map<int64_t, SmallVector<Operation *>> byDepth;
  int64_t waveStart = 0, waveBytes = 0;
  for (Operation *op : updateOf(program)) {
    int64_t bytes = bytesFromLibrary(op, symbols);
    waveBytes += bytes;
    if (bytes > 0 && waveBytes > kWaveBytes && !byDepth.empty()) {
      waveStart = byDepth.rbegin()->first;
      waveBytes = bytes;
    }
    int64_t depth = waveStart;
    for (Value operand : op->getOperands())
      depth = std::max(depth, depths.lookup(operand.getDefiningOp()));
    depth = (depth | 1) + !isa_and_present<graph::GraphDialect>(op->getDialect());
    byDepth[depths[op] = depth].push_back(op);
  }

  for (ArrayRef<Operation *> ops : llvm::make_second_range(byDepth)) {
    llvm::MapVector<Attribute, SmallVector<kernel::CallOp>> calls;
    for (Operation *op : ops) {
      op->moveBefore(&program, program.end());
      if (auto call = dyn_cast<kernel::CallOp>(op))
        calls[call.getKernelAttr()].push_back(call);
    }
    for (ArrayRef<kernel::CallOp> equal : llvm::make_second_range(calls))
      if (equal.size() > 1)
        merge(equal);
  }
}

struct BatchCalls : impl::BatchCallsBase<BatchCalls> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (Block *code : graph::blocksOf(getOperation()))
      batchCalls(*code, symbols);
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
