#include "compiler/target/slow_paths.h"

#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
namespace {

/// A list of dictionaries, so that a dump has them too.
constexpr StringLiteral kSlowPaths = "dtc.slow_paths";

Attribute attributeOf(Builder &b, const SlowPath &path) {
  return b.getDictionaryAttr({{"cause", b.getStringAttr(path.cause)},
                              {"module", b.getStringAttr(path.module)},
                              {"source", b.getStringAttr(path.source)},
                              {"bytes", b.getI64IntegerAttr(path.bytes)},
                              {"flops", b.getI64IntegerAttr(path.flops)},
                              {"launches", b.getI64IntegerAttr(path.launches)}});
}

} // namespace

void noteSlowPath(Operation *op, SlowPath path) {
  auto program = op->getParentOfType<graph::ProgramOp>();
  if (!program || program.getKind() != graph::ProgramKind::Train)
    return;
  int64_t runs = 1;
  for (Operation *around = op->getParentOp(); around != program; around = around->getParentOp())
    if (auto loop = dyn_cast<graph::LoopOp>(around))
      runs *= loop.getCount();
    else if (auto scan = dyn_cast<graph::ScanOp>(around))
      runs *= scan.getSteps();
  if (auto function = op->getParentOfType<graph::FuncOp>())
    runs *= function.getHandle().getNumUses();
  const graph::ScopeAttr scope = graph::scopeOf(op);
  const std::string source = graph::sourceOf(op->getLoc());

  auto module = program->getParentOfType<ModuleOp>();
  std::vector<SlowPath> all = slowPathsOf(module);
  auto total = llvm::find_if(all, [&](const SlowPath &known) {
    return known.cause == path.cause && known.source == source;
  });
  if (total == all.end())
    total = all.insert(total, {.cause = std::move(path.cause),
                               .module = scope ? scope.getPath().str() : "",
                               .source = source});
  total->bytes += runs * path.bytes;
  total->flops += runs * path.flops;
  total->launches += runs * path.launches;
  Builder b(module);
  module->setAttr(kSlowPaths, b.getArrayAttr(llvm::map_to_vector(all, [&](const SlowPath &each) {
    return attributeOf(b, each);
  })));
}

std::vector<SlowPath> slowPathsOf(ModuleOp module) {
  std::vector<SlowPath> all;
  auto entries = module->getAttrOfType<ArrayAttr>(kSlowPaths);
  for (Attribute attribute : entries ? entries.getValue() : ArrayRef<Attribute>()) {
    auto entry = dyn_cast<DictionaryAttr>(attribute);
    auto text = [&](StringRef key) {
      auto found = entry.getAs<StringAttr>(key);
      return found ? found.str() : "";
    };
    auto number = [&](StringRef key) {
      auto found = entry.getAs<IntegerAttr>(key);
      return found ? found.getValue().getSExtValue() : 0;
    };
    if (entry)
      all.push_back({text("cause"), number("bytes"), number("flops"), number("launches"),
                     text("module"), text("source")});
  }
  return all;
}

} // namespace dtc
