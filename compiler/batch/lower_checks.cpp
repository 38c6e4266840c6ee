#include "compiler/analysis/row_analysis.h"
#include "compiler/batch/passes.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_LOWERCHECKS
#include "compiler/batch/passes.h.inc"

namespace {

using namespace graph;

constexpr int64_t kPassed = std::numeric_limits<int64_t>::max();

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

/// Returns the status, in the encoding of the plan's schema.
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
  Tensor status =
      reduce(Reduction::Min, select(value.wrap(check.getCondition()), integer(b, kPassed), report),
             range(0, value.rank()));
  StatusOp::create(b, status.value(), check.getMessage(), input);
  check.erase();
  return status;
}

void skipWritesOnFailure(ProgramOp program, ArrayRef<Value> statuses) {
  auto b = Builder::atBlockEnd(originOf(program).withPhase(Phase::Update), program.getBody());
  Tensor worst(b, statuses.front());
  for (Value status : statuses.drop_front())
    worst = map(Function::Min, {worst, worst.wrap(status)});
  makeConditional(llvm::to_vector(program.getOps<WriteOp>()), equal(worst, integer(b, kPassed)));
}

struct LowerChecks : impl::LowerChecksBase<LowerChecks> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      RowAnalysis analysis(program);
      SmallVector<Value> statuses;
      for (CheckOp check : llvm::to_vector(program.getOps<CheckOp>()))
        statuses.push_back(lower(check, analysis));
      if (!statuses.empty() && program.getKind() == ProgramKind::Train)
        skipWritesOnFailure(program, statuses);
    }
  }
};

} // namespace
} // namespace dtc
