#include "compiler/simplify/row_support.h"

using namespace mlir;

namespace dtc {

// A term that covers nothing beyond another one is dropped.
Support::Support(ArrayRef<uint64_t> some) {
  constexpr size_t kMostTerms = 16;
  for (uint64_t term : some) {
    if (llvm::any_of(terms, [&](uint64_t known) { return (known & term) == known; }))
      continue;
    llvm::erase_if(terms, [&](uint64_t known) { return (known & term) == term; });
    terms.push_back(term);
  }
  if (terms.size() > kMostTerms)
    terms = {0};
}

Support Support::operator|(const Support &other) const {
  SmallVector<uint64_t, 2> both = terms;
  both.append(other.terms);
  return Support(both);
}

Support Support::operator&(const Support &other) const {
  SmallVector<uint64_t> pairs;
  for (uint64_t term : terms)
    for (uint64_t otherTerm : other.terms)
      pairs.push_back(term | otherTerm);
  return Support(pairs);
}

} // namespace dtc
