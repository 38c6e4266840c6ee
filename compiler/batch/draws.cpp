#include "compiler/batch/draws.h"

using namespace mlir;

namespace dtc {

using namespace graph;

SmallVector<IotaOp> drawnPositionsIn(ProgramOp program) {
  return llvm::filter_to_vector(program.getOps<IotaOp>(),
                                [](IotaOp positions) { return positions.getRandom(); });
}

void continueDraws(IotaOp positions, DimPart rows, int64_t wholeSize,
                   function_ref<Tensor(Builder &)> number) {
  const auto uses = llvm::to_vector(llvm::make_pointer_range(positions->getUses()));
  Builder b(originOf(positions), positions.getContext());
  b.setInsertionPointAfter(positions);
  const int64_t own = std::exchange(rows.size, wholeSize);
  const Value continued = positions.localize({rows, own, number(b)})->getResult(0);
  for (OpOperand *use : uses)
    use->set(continued);
}

} // namespace dtc
