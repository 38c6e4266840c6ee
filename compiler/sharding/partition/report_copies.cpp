#include "compiler/sharding/passes.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_REPORTCOPIES
#include "compiler/sharding/passes.h.inc"

namespace {

using namespace dist;

struct Copy {
  CollectiveOp gather;
  int64_t bytes = 0;
};

struct ReportCopies : impl::ReportCopiesBase<ReportCopies> {
  using ReportCopiesBase::ReportCopiesBase;

  void runOnOperation() override {
    // All layers and programs that run one line share one warning, about the largest copy.
    llvm::MapVector<StringAttr, Copy> lines;
    getOperation().walk([&](CollectiveOp op) {
      if (!takeForced(op))
        return;
      Copy &largest = lines[StringAttr::get(&getContext(), graph::sourceOf(op.getLoc()))];
      if (int64_t bytes = graph::bytesOf(op.getResult(0)); bytes > largest.bytes)
        largest = {op, bytes};
    });
    for (auto &[line, copy] : lines)
      if (copy.bytes >= leastBytes)
        emitWarning(copy.gather.getLoc())
            << "this cannot run on the parts of a tensor that is split along the "
            << copy.gather.getAxis().getName() << " axis, so each rank gathers a full-size copy of "
            << copy.bytes << " bytes";
  }
};

} // namespace
} // namespace dtc
