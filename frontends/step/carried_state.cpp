#include "frontends/step/carried_state.h"

#include "dialects/graph/control.h"
#include "dialects/graph/micro_batches.h"
#include "formats/recipe/data_options.h"

namespace dtc {

using namespace graph;

CarriedState::CarriedState(const Recipe::Train &train, const Recipe::Data &data, Model &model,
                           Builder &b)
    : b(b), program(mlir::cast<ProgramOp>(b.getBlock()->getParentOp())),
      trains(program.getKind() == ProgramKind::Train),
      mayOverflow(trains && train.precision == "f16"), microBatches(microBatchesOf(program)),
      firstValues(model.firstCarried(b)) {
  if (firstValues.empty())
    return;
  if (!data.options->contiguous)
    throw data.error("data.contiguous",
                     fmt::format("must be true: the model carries '{}' from batch to batch, so "
                                 "each row must continue that row of the batch before",
                                 firstValues.front().first.substr(kCarriedPrefix.size())));

  ProgramOp init = ProgramOp::find(program.getParentOp(), ProgramKind::Init);
  auto setter = Builder::atBlockEnd(b.getOrigin(), init.getBody());
  mlir::OpBuilder declarations(init);
  for (const auto &[name, value] : model.firstCarried(setter)) {
    setter.setOrigin(originOf(value));
    Tensor row(setter, value), all = broadcastTo(row, wholeShape(row));
    StateOp::create(declarations, value.getLoc(), stateName(name),
                    trains ? Role::Carried : Role::Transient, all.type())
        .setPerRow(true);
    WriteOp::create(setter, stateName(name), all.value());
  }
}

std::string CarriedState::stateName(llvm::StringRef name) const {
  return trains ? name.str()
                : (kCarriedPrefix + "evaluate/" + name.drop_front(kCarriedPrefix.size())).str();
}

Dims CarriedState::wholeShape(Tensor row) const {
  return join({{ProgramOp(program).getBatchSize() * microBatches}, row.shape()});
}

void CarriedState::read(std::map<std::string, mlir::Value> &inputs) {
  for (const auto &[name, value] : firstValues) {
    Builder at(originOf(value), b);
    Tensor first(at, value);
    Tensor last(at, ReadOp::create(at, first.type().clone(wholeShape(first)), stateName(name),
                                   /*per_row=*/true));
    if (microBatches > 1)
      last = currentRows(last, microBatches);
    Tensor isFirst = equal(runtimeScalar(at, "batch_index", at.getI64Type()), integer(at, 0));
    inputs[name] = select(isFirst, first, last);
  }
}

void CarriedState::write(Model::Outputs &outputs) {
  for (const auto &[entry, output] : llvm::zip_first(firstValues, outputs)) {
    Builder at(originOf(output.second), b);
    Tensor first(at, entry.second), next(at, output.second);
    // The data goes on after a dropped step, and so does this, but an overflow must not last.
    if (mayOverflow && next.isFloat())
      next =
          select(map(Function::Abs, {next}) < std::numeric_limits<double>::infinity(), next, first);
    if (microBatches > 1)
      next = reshape(stackMicroBatches(next, microBatches), wholeShape(first));
    WriteOp::create(at, stateName(entry.first), next.value());
  }
  outputs.erase(outputs.begin(), outputs.begin() + std::ssize(firstValues));
}

} // namespace dtc
