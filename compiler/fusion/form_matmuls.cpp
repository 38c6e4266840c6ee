// A product is a nest of loops, each with a stride in a, b and c. It is a matrix product if one
// loop does all the contracting and the strides suit a library; loops that are left over become
// batches.
#include "compiler/fusion/access.h"
#include "compiler/fusion/epilogue.h"
#include "compiler/fusion/expansions.h"
#include "compiler/fusion/kernel_table.h"
#include "compiler/passes.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FORMMATMULS
#include "compiler/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// A copy costs less than cutting the rows or columns into batches shorter than this.
constexpr int64_t kShortestBatchedSide = 128;

enum Role : uint8_t { kBatch, kRows, kColumns, kContracted };
enum Matrix : uint8_t { kA, kB, kC };

struct Loop {
  int64_t size = 1;
  std::array<int64_t, 3> strides = {};
};

struct Product {
  std::array<Access, 3> matrices;
  SmallVector<Loop> batch;
  Loop m, n, k;
};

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
  return kernel::isMatrixLayout(rows.size, columns.size, rows.strides[matrix],
                                columns.strides[matrix]);
}

bool isLongEnough(const Loop &side, ArrayRef<Loop> all) {
  return all.size() == 1 || side.size >= kShortestBatchedSide;
}

/// Picks the loops of the matrices among those of each role.
bool chooseLoops(std::array<SmallVector<Loop>, 4> loops, Product &product) {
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
  Product find() {
    auto choices = llvm::to_vector(llvm::seq(8U));
    llvm::stable_sort(choices, [&](unsigned x, unsigned y) { return costOf(x) < costOf(y); });
    for (unsigned copied : choices)
      if (std::optional<Product> product = tryWith(copied)) {
        for (Matrix operand : {kA, kB})
          if (copied >> operand & 1)
            product->matrices[operand].tensor = copyOf(operand);
        return *product;
      }
    llvm_unreachable("dense matrices always suit");
  }

private:
  int64_t costOf(unsigned copied) {
    std::array<Value, 3> tensors = {dot.getLhs(), dot.getRhs(), dot.getResult()};
    int64_t cost = 0;
    for (auto [matrix, tensor] : llvm::enumerate(tensors))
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

  Value copyOf(Matrix operand) {
    Builder b(dot.getLoc(), dot);
    Dims axes = axesOf(operand), permutation;
    for (int64_t axis : axesOfCopy(operand))
      permutation.push_back(llvm::find(axes, axis) - axes.begin());
    return transpose({b, dot->getOperand(operand)}, permutation);
  }

  /// `copied` has a bit for each matrix that is to be dense, whatever views lie beside it.
  std::optional<Product> tryWith(unsigned copied) {
    Space space(sizes);
    Product product;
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
    return product;
  }

  DotOp dot;
  Dims sizes;
  SmallVector<Role> roles;
};

void replaceWithCall(DotOp dot, const FormMatmulsOptions &options, KernelTable &table) {
  Product product = ProductFinder(dot).find();
  auto layout = [&](Matrix matrix, const Loop &rows, const Loop &columns) {
    Dims numbers = {product.matrices[matrix].place.constant};
    for (const Loop &loop : product.batch)
      numbers.push_back(loop.strides[matrix]);
    return join({numbers, {rows.strides[matrix], columns.strides[matrix]}});
  };
  Dims batch = llvm::map_to_vector(product.batch, [](const Loop &loop) { return loop.size; });
  const auto &[a, b, c] = product.matrices;
  auto type = cast<FloatType>(dot.getLhs().getType().getElementType());
  Epilogue bias, addend = findAddend(c.tensor, dot);
  if (!addend.sum && (type.isF32() || options.narrowBias) && batch.empty() &&
      product.n.strides[kC] == 1)
    bias = findBias(c.tensor, product.n.size);
  Type sums = dot.getType().getElementType();
  Builder builder(dot.getLoc(), dot.getContext());
  StringRef name =
      table.add(kernel::MatmulOp::create(
                    builder, "matmul", type, batch, product.m.size, product.n.size, product.k.size,
                    layout(kA, product.m, product.k), layout(kB, product.k, product.n),
                    layout(kC, product.m, product.n),
                    /*bias=*/bias.sum != nullptr, /*addend=*/addend.sum != nullptr, options.tf32,
                    /*wide=*/sums != type)
                    .getOperation());
  SmallVector<Value> operands = {a.tensor, b.tensor};
  Value result = bias.sum ? bias.sum : addend.sum ? addend.sum : c.tensor;
  builder.setInsertionPoint(bias.sum ? bias.sum.getDefiningOp() : dot);
  if (bias.sum)
    operands.push_back(convert({builder, bias.values}, sums));
  if (addend.sum)
    operands.push_back(addend.values);
  result.replaceAllUsesWith(
      kernel::CallOp::create(builder, result.getType(), name, operands, {1}).getResult(0));
  SmallVector<Operation *> replaced = {dot};
  while (replaced.back() != result.getDefiningOp())
    replaced.push_back(*replaced.back()->user_begin());
  for (Operation *op : llvm::reverse(replaced))
    op->erase();
}

struct FormMatmuls : impl::FormMatmulsBase<FormMatmuls> {
  using Base::Base;

  void runOnOperation() override {
    KernelTable table(getOperation());
    for (Block *code : blocksOf(getOperation()))
      for (DotOp dot : llvm::to_vector(code->getOps<DotOp>())) {
        if (!isMatrixProduct(dot)) {
          dot.emitOpError("is no product of matrices; run expand-primitives first");
          return signalPassFailure();
        }
        replaceWithCall(dot, {.narrowBias = narrowBias, .tf32 = tf32}, table);
      }
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
