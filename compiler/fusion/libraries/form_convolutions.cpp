#include "compiler/fusion/expansions.h"
#include "compiler/fusion/libraries/convolution.h"
#include "compiler/fusion/passes.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FORMCONVOLUTIONS
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

struct FormConvolutions : impl::FormConvolutionsBase<FormConvolutions> {
  using Base::Base;

  void runOnOperation() override {
    KernelTable table(getOperation());
    for (Block *code : blocksOf(getOperation())) {
      for (ConvolveOp op : code->getOps<ConvolveOp>())
        absorbNarrowing(op);
      ChannelsLast twins;
      for (Operation &op : llvm::make_early_inc_range(*code))
        if (auto convolve = dyn_cast<ConvolveOp>(op); !convolve || !form(convolve, twins, table))
          twins.follow(&op);
      twins.finish();
    }
  }

  bool form(ConvolveOp op, ChannelsLast &twins, KernelTable &table) const {
    return cudnn ? formCudnnConvolution(op, tf32, twins, table)
                 : formCpuConvolution(op, twins, table);
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
