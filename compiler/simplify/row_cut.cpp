#include "compiler/simplify/row_cut.h"

#include "compiler/analysis/parts.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

/// Digits that step as one are joined, so that equal rows have one spelling.
void append(Rows &rows, DimPart digit) {
  if (!rows.empty() && rows.back().dim == digit.dim && rows.back().stride == digit.period())
    rows.back() = {digit.dim, rows.back().size * digit.size, digit.stride};
  else if (digit.size > 1)
    rows.push_back(digit);
}

/// A reshape may spread one digit over several dimensions.
bool addCuts(Operation *op, unsigned tensor, DimPart digit, SmallVector<Cut> &cuts) {
  for (int64_t low = digit.size; low > 1; --low) {
    std::optional<Cut> cut;
    if (digit.size % low == 0)
      cut = cutThrough(op, tensor, {digit.dim, low, digit.stride});
    if (!cut && !isa<ReshapeOp>(op))
      return false;
    if (!cut)
      continue;
    DimPart high = {digit.dim, digit.size / low, digit.stride * low};
    if (high.size > 1 && !addCuts(op, tensor, high, cuts))
      return false;
    cuts.push_back(std::move(*cut));
    return true;
  }
  return false;
}

/// A shape with a dimension for each digit, and the order that brings the digits to the front.
struct Unfolding {
  Unfolding(DimsRef whole, const Rows &rows) : order(rows.size()) {
    for (int64_t dim : range(0, std::ssize(whole))) {
      Dims digits = range(0, std::ssize(rows));
      llvm::erase_if(digits, [&](int64_t digit) { return rows[digit].dim != dim; });
      llvm::sort(digits, [&](int64_t a, int64_t b) { return rows[a].stride > rows[b].stride; });
      int64_t left = whole[dim];
      for (int64_t digit : digits) {
        addOther(left / rows[digit].period());
        order[digit] = std::ssize(shape);
        shape.push_back(rows[digit].size);
        left = rows[digit].stride;
      }
      addOther(left);
    }
  }

  void addOther(int64_t size) {
    if (size == 1)
      return;
    order.push_back(std::ssize(shape));
    shape.push_back(size);
  }

  Dims shape, order;
};

} // namespace

Rows rowsAlong(DimsRef shape, DimsRef dims) {
  Rows rows;
  for (int64_t dim : dims)
    append(rows, {.dim = dim, .size = shape[dim]});
  return rows;
}

int64_t countOf(const Rows &rows) {
  return product(llvm::map_to_vector(rows, [](DimPart digit) { return digit.size; }));
}

std::optional<RowCut> cutRows(Operation *op, unsigned tensor, const Rows &rows) {
  SmallVector<Cut> cuts;
  auto passes = [&](DimPart digit) { return addCuts(op, tensor, digit, cuts); };
  if (op->getNumResults() != 1 || isa<IotaOp, ScanOp>(op) || !llvm::all_of(rows, passes))
    return std::nullopt;
  RowCut all{.reduction = cuts.front().reduction};
  all.rows.resize(op->getNumOperands() + 1);
  for (const Cut &cut : cuts)
    for (auto [digits, part, first] : llvm::zip_equal(all.rows, cut.parts, cuts.front().parts)) {
      if (part.has_value() != first.has_value())
        return std::nullopt;
      if (part)
        append(digits, *part);
    }
  // The positions that these name would change.
  if (isa<SliceOp, PadOp>(op))
    for (DimPart digit : all.rows.front())
      if (shapeOf(op->getOperand(0))[digit.dim] != shapeOf(op->getResult(0))[digit.dim])
        return std::nullopt;
  if (!all.rows.back().empty())
    all.reduction.reset();
  return all;
}

Dims chunkShape(DimsRef shape, const Rows &rows, int64_t size) {
  Dims chunk(shape);
  for (DimPart digit : rows)
    chunk[digit.dim] /= digit.size;
  if (!rows.empty())
    chunk[rows.back().dim] *= size;
  return chunk;
}

Rows chunkRows(const Rows &rows, int64_t size) {
  DimPart lowest = {rows.back().dim, size, rows.back().stride};
  for (DimPart digit : rows)
    if (digit.dim == lowest.dim && digit.stride < rows.back().stride)
      lowest.stride /= digit.size;
  return {lowest};
}

Tensor toTable(Tensor x, const Rows &rows) {
  Unfolding unfolding(x.shape(), rows);
  return reshape(transpose(reshape(x, unfolding.shape), unfolding.order),
                 {countOf(rows), product(x.shape()) / countOf(rows)});
}

Tensor fromTable(Tensor table, DimsRef shape, const Rows &rows) {
  Unfolding unfolding(shape, rows);
  Dims inverse(unfolding.order.size());
  for (int64_t place : range(0, std::ssize(inverse)))
    inverse[unfolding.order[place]] = place;
  return reshape(transpose(reshape(table, pick(unfolding.shape, unfolding.order)), inverse), shape);
}

} // namespace dtc
