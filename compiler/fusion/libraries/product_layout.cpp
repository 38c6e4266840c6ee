#include "compiler/fusion/libraries/product_layout.h"

#include "dialects/graph/casts.h"
#include "dialects/kernel/kernel.h"
#include "formats/plan/matrix_layout.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

/// A copy costs less than cutting the rows or columns into batches shorter than this.
constexpr int64_t kShortestBatchedSide = 128;

using Loop = ProductLayout::Loop;

/// From the outermost loop in `major` to the innermost, joined where they step as one.
SmallVector<Loop> joinLoops(SmallVector<Loop> loops, Matrix major) {
  llvm::stable_sort(loops, [&](auto &x, auto &y) { return x.strides[major] > y.strides[major]; });
  SmallVector<Loop> joined;
  for (const Loop &loop : loops) {
    auto continues = [&](int matrix) {
      return joined.back().strides[matrix] == loop.strides[matrix] * loop.size;
    };
    if (!joined.empty() && llvm::all_of(llvm::seq(3), continues))
      joined.back() = {joined.back().size * loop.size, loop.strides};
    else
      joined.push_back(loop);
  }
  return joined;
}

bool suits(Matrix matrix, const Loop &rows, const Loop &columns) {
  return isMatrixLayout(rows.size, columns.size, rows.strides[matrix], columns.strides[matrix]);
}

bool isLongEnough(const Loop &side, ArrayRef<Loop> all) {
  return all.size() == 1 || side.size >= kShortestBatchedSide;
}

/// Picks the loops of the matrices among those of each role.
bool chooseLoops(std::array<SmallVector<Loop>, 4> loops, ProductLayout &product) {
  for (auto [role, some] : llvm::enumerate(loops))
    some = joinLoops(some, role == kContracted ? kA : kC);
  if (loops[kContracted].size() != 1)
    return false;
  product.k = loops[kContracted].front();
  for (const Loop &m : llvm::reverse(loops[kRows]))
    for (const Loop &n : llvm::reverse(loops[kColumns])) {
      if (!suits(kA, m, product.k) || !suits(kB, product.k, n) || !suits(kC, m, n) ||
          !isLongEnough(m, loops[kRows]) || !isLongEnough(n, loops[kColumns]))
        continue;
      product.m = m;
      product.n = n;
      for (const Loop &loop : llvm::concat<Loop>(loops[kBatch], loops[kRows], loops[kColumns]))
        if (&loop != &m && &loop != &n)
          product.batch.push_back(loop);
      product.batch = joinLoops(product.batch, kC);
      return llvm::all_of(product.batch,
                          [](const Loop &loop) { return *llvm::min_element(loop.strides) >= 0; });
    }
  return false;
}

/// A dot's dimensions are the axes: those of its result, and then the contracted ones.
class ProductFinder {
public:
  explicit ProductFinder(DotOp dot) : dot(dot), sizes(shapeOf(dot)) {
    size_t batch = dot.getLhsBatch().size();
    roles.append(batch, kBatch);
    roles.append(dot.getFreeDims(0).size(), kRows);
    roles.append(dot.getFreeDims(1).size(), kColumns);
    roles.append(dot.getLhsContracted().size(), kContracted);
    llvm::append_range(sizes, pick(shapeOf(dot.getLhs()), dot.getLhsContracted()));
  }

  /// Tries to do without copies, of the larger tensors above all.
  std::optional<ProductLayout> find(bool mustBeAligned) {
    auto choices = llvm::to_vector(llvm::seq(8U));
    llvm::stable_sort(choices, [&](unsigned x, unsigned y) { return costOf(x) < costOf(y); });
    for (unsigned copied : choices)
      if (auto product = tryWith(copied); product && (!mustBeAligned || product->isAligned()))
        return product;
    return std::nullopt;
  }

  Value copyOf(Matrix operand) {
    Builder b(originOf(dot), dot);
    Dims axes = axesOf(operand), permutation;
    for (int64_t axis : axesOfCopy(operand))
      permutation.push_back(llvm::find(axes, axis) - axes.begin());
    return transpose({b, dot->getOperand(operand)}, permutation);
  }

private:
  std::array<Value, 3> tensors() { return {dot.getLhs(), dot.getRhs(), dot.getResult()}; }

  int64_t costOf(unsigned copied) {
    int64_t cost = 0;
    for (auto [matrix, tensor] : llvm::enumerate(tensors()))
      cost += (copied >> matrix & 1) ? bytesOf(tensor) : 0;
    return cost;
  }

  Dims axesWith(Role role) const {
    return llvm::filter_to_vector(range(0, std::ssize(roles)),
                                  [&](int64_t axis) { return roles[axis] == role; });
  }

  /// The axis of each of an operand's dimensions.
  Dims axesOf(Matrix operand) {
    Dims dims = operand == kA
                    ? join({dot.getLhsBatch(), dot.getFreeDims(0), dot.getLhsContracted()})
                    : join({dot.getRhsBatch(), dot.getFreeDims(1), dot.getRhsContracted()});
    Dims sorted =
        join({axesWith(kBatch), axesWith(operand == kA ? kRows : kColumns), axesWith(kContracted)});
    Dims axes(dims.size());
    for (auto [dim, axis] : llvm::zip_equal(dims, sorted))
      axes[dim] = axis;
    return axes;
  }

  /// The axes of a copy, which ends as the operand does if it can.
  Dims axesOfCopy(Matrix operand) {
    Dims free = axesWith(operand == kA ? kRows : kColumns), contracted = axesWith(kContracted);
    if (llvm::is_contained(free, axesOf(operand).back()))
      std::swap(free, contracted);
    return join({axesWith(kBatch), free, contracted});
  }

  /// `copied` has a bit for each matrix that is to be dense, whatever views lie beside it.
  std::optional<ProductLayout> tryWith(unsigned copied) {
    Space space(sizes);
    ProductLayout product;
    bool isLinear = true;
    auto giveUp = [&](const Index &, int64_t) {
      isLinear = false;
      return Division();
    };
    do {
      for (Matrix operand : {kA, kB})
        product.matrices[operand] =
            (copied >> operand & 1)
                ? Access{{}, space.at(axesOfCopy(operand)).flatten()}
                : followViews(dot->getOperand(operand), space.at(axesOf(operand)), space, giveUp);
      Position result = space.at(range(0, dot.getType().getRank()));
      product.matrices[kC] = {dot, result.flatten()};
      if (!(copied >> kC & 1))
        product.matrices[kC] = followTransposes(dot, result, space, giveUp);
    } while (isLinear && space.refine());

    std::array<SmallVector<Loop>, 4> loops;
    for (auto [number, size] : llvm::enumerate(space.loopSizes())) {
      Loop &loop = loops[roles[space.axisOf(number)]].emplace_back(Loop{size});
      for (auto [stride, matrix] : llvm::zip_equal(loop.strides, product.matrices))
        stride = matrix.place.multipleOf(number);
    }
    if (!isLinear || !chooseLoops(loops, product))
      return std::nullopt;
    for (auto [bytes, tensor] : llvm::zip_equal(product.elementBytes, tensors()))
      bytes = typeOf(tensor).getElementTypeBitWidth() / 8;
    return product;
  }

  DotOp dot;
  Dims sizes;
  SmallVector<Role> roles;
};

/// The batch's strides are those in `numbers`, which must outlive the result.
MatrixStorage storageOf(const ProductLayout &layout, Matrix matrix, DimsRef numbers) {
  auto [rows, columns] = ProductLayout::sidesOf(matrix);
  return {.elementBytes = layout.elementBytes[matrix],
          .offset = numbers.front(),
          .batchStrides = {numbers.data() + 1, layout.batch.size()},
          .rows = layout.loopOf(rows).size,
          .columns = layout.loopOf(columns).size,
          .rowStride = numbers.drop_back().back(),
          .columnStride = numbers.back()};
}

} // namespace

std::pair<Role, Role> ProductLayout::sidesOf(Matrix matrix) {
  return {matrix == kB ? kContracted : kRows, matrix == kA ? kContracted : kColumns};
}

Dims ProductLayout::numbersOf(Matrix matrix) const {
  Dims numbers = {matrices[matrix].place.constant};
  for (const Loop &loop : batch)
    numbers.push_back(loop.strides[matrix]);
  auto [rows, columns] = sidesOf(matrix);
  return join({numbers, {loopOf(rows).strides[matrix], loopOf(columns).strides[matrix]}});
}

std::optional<Role> ProductLayout::oddSideOf(Matrix matrix) const {
  const Dims numbers = numbersOf(matrix);
  const MatrixStorage storage = storageOf(*this, matrix, numbers);
  if (storage.isWhole(storage.lineLength()))
    return std::nullopt;
  return storage.columnStride == 1 ? sidesOf(matrix).second : sidesOf(matrix).first;
}

bool ProductLayout::isAligned() const {
  return llvm::all_of(std::array{kA, kB, kC}, [&](Matrix matrix) {
    return storageOf(*this, matrix, numbersOf(matrix)).isAligned();
  });
}

bool usesTensorCores(DotOp dot, bool tf32) { return tf32 || isHalf(dot.getLhs()); }

ProductLayout findLayout(DotOp dot, bool prefersAligned) {
  ProductFinder finder(dot);
  std::optional<ProductLayout> layout = finder.find(prefersAligned);
  // Dense matrices always suit a library.
  return layout ? *layout : *finder.find(/*mustBeAligned=*/false);
}

void copyOperands(DotOp dot, ProductLayout &layout) {
  for (Matrix operand : {kA, kB})
    if (!layout.matrices[operand].tensor)
      layout.matrices[operand].tensor = ProductFinder(dot).copyOf(operand);
}

} // namespace dtc::fusion
