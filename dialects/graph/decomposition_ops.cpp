// Decompositions of matrices, and the op that spreads them over the ranks.
#include "dialects/graph/graph.h"

#include <cmath>

using namespace mlir;

namespace dtc::graph {
namespace {

using Vector = std::vector<double>;
using Matrix = std::vector<Vector>;

Matrix identity(size_t size) {
  Matrix result(size, Vector(size));
  for (size_t i = 0; i < size; ++i)
    result[i][i] = 1;
  return result;
}

/// Turns (x, y) by the angle with this cosine and sine.
void turn(double &x, double &y, double cosine, double sine) {
  std::tie(x, y) = std::pair(cosine * x + sine * y, cosine * y - sine * x);
}

void turnRows(Matrix &matrix, size_t p, size_t q, double angle) {
  for (auto [x, y] : llvm::zip_equal(matrix[p], matrix[q]))
    turn(x, y, std::cos(angle), std::sin(angle));
}

/// Jacobi's method. Returns the eigenvectors as rows, and leaves the eigenvalues on the diagonal.
Matrix diagonalize(Matrix &a) {
  // It converges quadratically, in well under half as many.
  constexpr int kSweeps = 30;
  Matrix vectors = identity(a.size());
  for (size_t p = 0; p < a.size(); ++p)
    for (size_t q = 0; q < p; ++q)
      a[p][q] = a[q][p];
  for (int sweep = 0; sweep < kSweeps; ++sweep)
    for (size_t p = 0; p < a.size(); ++p)
      for (size_t q = p + 1; q < a.size(); ++q) {
        if (a[p][q] == 0)
          continue;
        double angle = std::atan(2 * a[p][q] / (a[p][p] - a[q][q])) / 2;
        turnRows(a, p, q, angle);
        turnRows(vectors, p, q, angle);
        for (Vector &row : a)
          turn(row[p], row[q], std::cos(angle), std::sin(angle));
        a[p][q] = a[q][p] = 0;
      }
  return vectors;
}

/// Givens' method. Returns the columns of the orthogonal factor as rows.
Matrix triangularize(Matrix &a) {
  Matrix vectors = identity(a.size());
  for (size_t p = 0; p < a.size(); ++p)
    for (size_t q = p + 1; q < a.size(); ++q) {
      double angle = a[q][p] == 0 ? 0 : std::atan2(a[q][p], a[p][p]);
      turnRows(a, p, q, angle);
      turnRows(vectors, p, q, angle);
    }
  return vectors;
}

/// The rows of the op's result for one matrix.
Matrix decompose(Decomposition kind, Matrix a) {
  size_t size = a.size();
  Matrix rows(size + 1, Vector(size, std::nan("")));
  rows.emplace_back(size, 1);
  for (const Vector &row : a)
    if (!llvm::all_of(row, [](double x) { return std::isfinite(x); }))
      return rows;
  Matrix vectors = kind == Decomposition::Eigh ? diagonalize(a) : triangularize(a);
  Dims order = range(0, static_cast<int64_t>(size));
  if (kind == Decomposition::Eigh)
    llvm::stable_sort(order, [&](int64_t i, int64_t j) { return a[i][i] < a[j][j]; });
  for (auto [place, i] : llvm::enumerate(order)) {
    rows[place] = vectors[i];
    rows[size][place] = kind == Decomposition::Eigh ? a[i][i] : 0;
  }
  return rows;
}

} // namespace

//===--- graph.decompose ---===//

LogicalResult DecomposeOp::verify() {
  Dims shape(shapeOf(getInput()));
  if (shape.size() < 2 || shape.back() != shape[shape.size() - 2])
    return emitOpError("needs square matrices");
  if (!getType().getElementType().isF32() && !getType().getElementType().isF64())
    return emitOpError("needs f32 or f64");
  shape[shape.size() - 2] += kExtraRows;
  if (DimsRef(shape) != getType().getShape())
    return emitOpError("gives two more rows than each matrix has");
  return success();
}

std::vector<Array> DecomposeOp::evaluate(ArrayRef<Array> arrays) {
  Array result(getType());
  size_t size = getType().getShape().back();
  auto next = result.elements.begin();
  for (auto element = arrays[0].elements.begin(); element != arrays[0].elements.end();) {
    Matrix matrix(size, Vector(size));
    for (Vector &row : matrix)
      for (double &x : row)
        x = (element++)->real;
    for (const Vector &row : decompose(getKind(), std::move(matrix)))
      next = llvm::transform(row, next, Number::ofReal);
  }
  return {result};
}

SmallVector<Factor, 4> DecomposeOp::getFactors() {
  return elementwiseFactors(getType().getShape().drop_back(2), 2);
}

int64_t DecomposeOp::flopsOf(Decomposition kind, int64_t size) {
  return (kind == Decomposition::Eigh ? 9 : 3) * size * size * size;
}

int64_t DecomposeOp::getFlops() {
  DimsRef shape = getType().getShape();
  return product(shape.drop_back(2)) * flopsOf(getKind(), shape.back());
}

//===--- graph.distribute ---===//

LogicalResult DistributeOp::verify() {
  return getType().getRank() > 0 ? success() : emitOpError("needs a dimension to distribute");
}

std::vector<Array> DistributeOp::evaluate(ArrayRef<Array> arrays) { return {arrays[0]}; }

SmallVector<Factor, 4> DistributeOp::getFactors() {
  return elementwiseFactors(getType().getShape().take_front(), 2);
}

} // namespace dtc::graph
