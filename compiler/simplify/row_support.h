#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace dtc {

/// The rows in which a tensor may be nonzero, as a formula over masks that have a value for each
/// row. It is a disjunction of terms, and a term is a conjunction with a bit for each mask in it.
/// So the terms {0b011, 0b100} mean the rows in which masks 0 and 1 are both nonzero, or mask 2 is.
class Support {
public:
  static constexpr size_t kMostMasks = 64;

  static Support all() { return Support({0}); }
  static Support none() { return Support({}); }
  static Support ofMask(size_t number) { return Support({uint64_t{1} << number}); }

  Support operator|(const Support &other) const;
  Support operator&(const Support &other) const;
  bool isAll() const { return llvm::is_contained(terms, 0); }

  llvm::SmallVector<uint64_t, 2> terms;

private:
  explicit Support(llvm::ArrayRef<uint64_t> some);
};

} // namespace dtc
