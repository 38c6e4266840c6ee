#include "compiler/analysis/row_analysis.h"
#include "compiler/batch/passes.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_LOWERCHECKS
#include "compiler/batch/passes.h.inc"

namespace {

using namespace graph;

constexpr int64_t kHeld = std::numeric_limits<int64_t>::max();

/// The name of the input that `value` comes from, or nothing unless there is exactly one.
StringRef soleInputOf(Value value) {
  llvm::SetVector<Operation *> ancestors;
  ancestors.insert(value.getDefiningOp());
  StringRef name;
  for (size_t i = 0; i < ancestors.size(); ++i) {
    if (auto input = dyn_cast<InputOp>(ancestors[i])) {
      if (!name.empty() && name != input.getName())
        return {};
      name = input.getName();
    }
    for (Value operand : ancestors[i]->getOperands())
      ancestors.insert(operand.getDefiningOp());
  }
  return name;
}

/// Returns the verdict, in the encoding of the plan's schema.
Value lower(CheckOp check, const RowAnalysis &analysis) {
  Builder b(originOf(check), check);
  Tensor value(b, check.getValue());
  Tensor clamped = map(Function::Min, {map(Function::Max, {value, integer(b, llvm::minIntN(32))}),
                                       integer(b, llvm::maxIntN(32))});
  Tensor report = map(Function::And, {clamped, integer(b, 0xFFFFFFFF)});
  StringRef input;
  if (ArrayRef<DimPart> rows = analysis.rowsOf(value); !rows.empty()) {
    ArrayRef<DimPart> members = analysis.membersOf(value);
    Tensor row = members.empty() || analysis.rowsPerPosition(rows.front()) == 1
                     ? analysis.rowAt(b, value, rows.front())
                     : analysis.rowOfMember(b, value, members.front());
    report = map(Function::Or, {map(Function::Shl, {row, integer(b, 32)}), report});
    input = soleInputOf(value);
  }
  Tensor verdict =
      reduce(Reduction::Min, select(value.wrap(check.getCondition()), integer(b, kHeld), report),
             range(0, value.rank()));
  StatusOp::create(b, verdict.value(), check.getMessage(), input);
  check.erase();
  return verdict;
}

void guardWrites(ProgramOp program, ArrayRef<Value> verdicts) {
  SmallVector<WriteOp> writes = llvm::to_vector(program.getOps<WriteOp>());
  auto b = Builder::atBlockEnd(originOf(program).withPhase(Phase::Update), program.getBody());
  Tensor worst(b, verdicts.front());
  for (Value verdict : verdicts.drop_front())
    worst = map(Function::Min, {worst, worst.wrap(verdict)});
  Tensor held = equal(worst, integer(b, kHeld));
  SymbolTable states(program->getParentOp());
  for (WriteOp write : writes) {
    b.setOrigin(originOf(write).withPhase(Phase::Update));
    Tensor old(b, ReadOp::create(b, write.getValue().getType(), write.getState(),
                                 states.lookup<StateOp>(write.getState()).getPerRow()));
    WriteOp::create(b, write.getStateAttr(), select(held, old.wrap(write.getValue()), old).value());
    write.erase();
  }
}

struct LowerChecks : impl::LowerChecksBase<LowerChecks> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      RowAnalysis analysis(program);
      SmallVector<Value> verdicts;
      for (CheckOp check : llvm::to_vector(program.getOps<CheckOp>()))
        verdicts.push_back(lower(check, analysis));
      if (!verdicts.empty() && program.getKind() == ProgramKind::Train)
        guardWrites(program, verdicts);
    }
  }
};

} // namespace
} // namespace dtc
