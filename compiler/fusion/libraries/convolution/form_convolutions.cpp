#include "compiler/fusion/libraries/convolution/lowerings.h"
#include "compiler/fusion/libraries/products.h"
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
      ChannelsLast layouts;
      for (Operation &op : llvm::make_early_inc_range(*code))
        if (auto convolve = dyn_cast<ConvolveOp>(op); !convolve || !form(convolve, layouts, table))
          layouts.sinkThrough(&op);
      layouts.finish();
    }
  }

  bool form(ConvolveOp op, ChannelsLast &layouts, KernelTable &table) const {
    return library == Target::Library::Cudnn ? formCudnnConvolution(op, tf32, layouts, table)
                                             : formBuiltinConvolution(op, layouts, table);
  }

  Target::Library library = Target::Library::Builtin;
};

} // namespace
} // namespace fusion
} // namespace dtc
