#include "compiler/fusion/expansions.h"
#include "compiler/fusion/libraries/convolution/lowerings.h"
#include "compiler/fusion/passes.h"
#include "compiler/target/target.h"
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
    library = Target::of(getOperation()).convolutions;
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
    return library == Target::Library::Cudnn ? formCudnnConvolution(op, tf32, twins, table)
                                             : formBuiltinConvolution(op, twins, table);
  }

  Target::Library library = Target::Library::Builtin;
};

} // namespace
} // namespace fusion
} // namespace dtc
