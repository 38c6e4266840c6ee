#include "compiler/analysis/user_option.h"
#include "compiler/precision/passes.h"
#include "compiler/precision/rounding.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_LOWERPRECISION
#include "compiler/precision/passes.h.inc"

namespace {

using namespace graph;

bool isSum(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getFunction() == Function::Add;
}

class Rounder {
public:
  Rounder(ModuleOp module, Type half, ArrayRef<std::string> keep)
      : module(module), half(half), rounding(chooseRounding(module, keep)), states(module) {}

  /// Returns whether anything is rounded.
  bool run() {
    for (StringAttr name : rounding.weights)
      declare(states.lookup<StateOp>(name));
    for (ProgramOp program : module.getOps<ProgramOp>()) {
      narrowWrites(program);
      narrowReads(program);
    }
    for (Product product : rounding.products)
      round(product);
    for (MapOp image : rounding.images)
      roundResult(image, /*isHalf=*/false);
    return !rounding.products.empty() || !rounding.weights.empty();
  }

private:
  void declare(StateOp weight) {
    StateOp narrow = weight;
    if (weight.getTrainable()) {
      OpBuilder b(weight.getContext());
      b.setInsertionPointAfter(weight);
      narrow = cast<StateOp>(b.clone(*weight));
      narrow.setSymName(("copy/" + weight.getSymName()).str());
      narrow.setMaster(weight.getSymName());
      narrow.setRole(Role::Copy);
      narrow.setTrainable(false);
      narrow.removeAliasesAttr();
      narrow.removePiecesAttr();
    }
    narrow.setType(cast<RankedTensorType>(weight.getType()).clone(half));
    narrowStates[weight.getSymNameAttr()] = narrow;
  }

  void narrowWrites(ProgramOp program) {
    for (WriteOp write : llvm::to_vector(program.getOps<WriteOp>())) {
      StateOp narrow = narrowStates.lookup(write.getStateAttr().getAttr());
      if (!narrow)
        continue;
      Builder b(originOf(write.getValue()), write);
      WriteOp::create(b, narrow.getSymName(), convert({b, write.getValue()}, half).value());
      if (narrow.getRole() != Role::Copy)
        write.erase();
    }
    if (program.getKind() != ProgramKind::Init)
      return;
    auto b = Builder::atBlockEnd(originOf(program), program.getBody());
    for (auto [name, narrow] : narrowStates)
      if (auto master = states.lookup<StateOp>(name); master != narrow && master.getPieces()) {
        Tensor loaded(b, ReadOp::create(b, master.getType(), name.getValue()));
        WriteOp::create(b, narrow.getSymName(), convert(loaded, half).value());
      }
  }

  /// The widened weight also becomes the source of the gradient, which therefore stays f32.
  void narrowReads(ProgramOp program) {
    DenseMap<Operation *, Value> widened;
    for (ReadOp read : llvm::to_vector(program.getOps<ReadOp>())) {
      StateOp narrow = narrowStates.lookup(read.getStateAttr().getAttr());
      bool isCopy = narrow && narrow.getRole() == Role::Copy;
      if (!narrow || (isCopy && program.getKind() == ProgramKind::Init))
        continue;
      Builder b(originOf(read), read);
      Value &wide = widened[narrow];
      if (!wide)
        wide =
            convert({b, ReadOp::create(b, narrow.getType(), narrow.getSymName())}, b.getF32Type());
      read->replaceUsesWithIf(ValueRange(wide), [&](OpOperand &use) {
        Operation *user = use.getOwner();
        return !isCopy || isa<GradientOp>(user) || phaseOf(user) == Phase::Forward;
      });
      if (read.use_empty()) {
        rounding.exact.erase(read);
        read.erase();
      }
    }
  }

  /// An activation that also feeds a shortcut, as a ResNet block's input does, is then stored once
  /// and not twice. A running sum stays f32, so that it loses no small term.
  void roundForShortcuts(Value value) {
    Operation *op = value.getDefiningOp();
    if (!isa<MapOp>(op) || isSum(op) || isCast(op) || rounding.exact.contains(value) ||
        llvm::none_of(value.getUsers(), isSum))
      return;
    Builder b(originOf(op), op->getBlock(), std::next(op->getIterator()));
    value.replaceUsesWithIf(convert(convert({b, value}, half), b.getF32Type()), [](OpOperand &use) {
      return isSum(use.getOwner()) && phaseOf(use.getOwner()) == Phase::Forward;
    });
  }

  void round(Product product) {
    Builder b(originOf(product), product);
    bool mayWiden = product.mayWiden();
    for (OpOperand &operand : product->getOpOperands().take_front(product.getNumMultiplicands())) {
      if (mayWiden && isWeight(operand.get()))
        continue;
      roundForShortcuts(operand.get());
      Tensor narrow = convert({b, operand.get()}, half);
      operand.set(mayWiden ? convert(narrow, b.getF32Type()) : narrow);
    }
    roundResult(product, /*isHalf=*/!mayWiden);
  }

  /// If `isHalf`, the op itself gives 16 bits.
  void roundResult(Operation *op, bool isHalf) {
    Value result = op->getResult(0);
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    if (isHalf)
      result.setType(typeOf(result).clone(half));
    Builder b(originOf(op), op->getBlock(), std::next(op->getIterator()));
    Value rounded = convert(convert({b, result}, half), b.getF32Type());
    for (OpOperand *use : uses)
      use->set(rounded);
  }

  /// Whether the value only rearranges weights that are read in 16 bits.
  static bool isWeight(Value value) {
    Operation *op = value.getDefiningOp();
    if (auto argument = dyn_cast<ArgumentOp>(op))
      return !isCarried(argument) && isWeight(inputOf(argument));
    if (isWidening(op))
      return op->getOperand(0).getDefiningOp<ReadOp>() != nullptr;
    return isa<Mover>(op) && !isa<GatherOp>(op) && llvm::all_of(op->getOperands(), isWeight);
  }

  ModuleOp module;
  Type half;
  Rounding rounding;
  /// As they were before any copy.
  SymbolTable states;
  /// What the model reads in the place of each weight.
  llvm::MapVector<StringAttr, StateOp> narrowStates;
};

struct LowerPrecision : impl::LowerPrecisionBase<LowerPrecision> {
  using LowerPrecisionBase::LowerPrecisionBase;

  void runOnOperation() override {
    mlir::Builder b(&getContext());
    if (type != "f16" && type != "bf16") {
      getOperation().emitError("the type is f16 or bf16");
      return signalPassFailure();
    }
    if (!Rounder(getOperation(), type == "f16" ? b.getF16Type() : b.getBF16Type(), keep).run())
      emitWarning(getOperation().getLoc())
          << UserOption::Precision << " = \"" << type.getValue()
          << "\" rounds nothing: the model has no product or lookup that can do with 16 bits";
  }
};

} // namespace
} // namespace dtc
