#include "compiler/codegen/codegen.h"

#include "compiler/codegen/cpu/machine_code.h"
#include "compiler/codegen/cpu/tiling.h"

using namespace mlir;

namespace dtc::codegen {
namespace {

std::unique_ptr<fb::MatrixLayoutT> layoutOf(graph::DimsRef numbers) {
  auto layout = std::make_unique<fb::MatrixLayoutT>();
  layout->offset = numbers.front();
  layout->batch_strides = numbers.drop_front().drop_back(2).vec();
  layout->row_stride = numbers.drop_back().back();
  layout->column_stride = numbers.back();
  return layout;
}

fb::MatmulT describe(kernel::MatmulOp op) {
  fb::MatmulT matmul;
  matmul.dtype = static_cast<fb::DType>(graph::dtypeOf(op.getType()));
  matmul.batch = op.getBatch().vec();
  matmul.m = op.getM();
  matmul.n = op.getN();
  matmul.k = op.getK();
  matmul.a = layoutOf(op.getA());
  matmul.b = layoutOf(op.getB());
  matmul.c = layoutOf(op.getC());
  return matmul;
}

} // namespace

void checkTarget(StringRef target) { cpu::Processor::named(target); }

void generate(ModuleOp module, StringRef target, fb::PlanT &plan, raw_ostream *dump) {
  cpu::Processor processor = cpu::Processor::named(target);
  SmallVector<kernel::LoopsOp> generated;
  plan.kernels.clear();
  for (Operation *definition : kernel::definitionsOf(module)) {
    fb::KernelT &entry = *plan.kernels.emplace_back(std::make_unique<fb::KernelT>());
    entry.name = SymbolTable::getSymbolName(definition).str();
    if (auto matmul = dyn_cast<kernel::MatmulOp>(definition)) {
      entry.body.Set(describe(matmul));
      continue;
    }
    kernel::LoopsOp loops = generated.emplace_back(cast<kernel::LoopsOp>(definition));
    fb::GeneratedT function;
    function.symbol = cpu::symbolOf(loops);
    function.grain = cpu::Tiling(loops, processor).grain;
    entry.body.Set(std::move(function));
  }

  plan.target = std::make_unique<fb::TargetT>();
  plan.target->kind = "cpu";
  plan.target->architecture = processor.name;
  plan.target->features = processor.features;
  plan.target->code = cpu::buildSharedObject(*module.getContext(), generated, processor, dump);
}

} // namespace dtc::codegen
