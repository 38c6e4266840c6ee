#include "compiler/fusion/kernel_table.h"

using namespace mlir;

namespace dtc::fusion {
namespace {

DictionaryAttr attributesButName(Operation *op) {
  NamedAttrList attributes = op->getAttrDictionary();
  attributes.erase(SymbolTable::getSymbolAttrName());
  return attributes.getDictionary(op->getContext());
}

size_t hashOf(Operation *kernel) {
  llvm::hash_code hash = hash_value(attributesButName(kernel));
  if (auto loops = dyn_cast<kernel::LoopsOp>(kernel))
    for (Operation &op : *loops.getBody())
      hash = llvm::hash_combine(hash, op.getName(), op.hashProperties());
  return hash;
}

bool areEqual(Operation *a, Operation *b) {
  return attributesButName(a) == attributesButName(b) &&
         (a->getNumRegions() == 0 ||
          OperationEquivalence::isRegionEquivalentTo(&a->getRegion(0), &b->getRegion(0),
                                                     OperationEquivalence::IgnoreLocations));
}

} // namespace

KernelTable::KernelTable(ModuleOp module)
    : symbols(module), end(llvm::find_if(*module.getBody(), llvm::IsaPred<graph::ProgramOp>)) {
  for (Operation *kernel : kernel::definitionsOf(module))
    kernels.emplace(hashOf(kernel), kernel);
}

StringRef KernelTable::add(OwningOpRef<Operation *> kernel) {
  size_t hash = hashOf(*kernel);
  for (auto [_, known] : llvm::make_range(kernels.equal_range(hash)))
    if (areEqual(known, *kernel))
      return SymbolTable::getSymbolName(known);
  std::string name = SymbolTable::getSymbolName(*kernel).str();
  SymbolTable::setSymbolName(*kernel, fmt::format("{}_{}", name, kernels.size()));
  kernels.emplace(hash, *kernel);
  return symbols.insert(kernel.release(), end);
}

} // namespace dtc::fusion
