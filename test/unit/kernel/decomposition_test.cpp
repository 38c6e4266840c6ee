// The reference meaning of graph.decompose. test/e2e/test_shampoo.py runs the libraries.
#include "dialects/graph/graph.h"
#include "test/unit/kernel/experiment.h"

#include <gtest/gtest.h>

namespace dtc::test {

using namespace graph;

namespace {

constexpr int64_t kSize = 5;

Tensor decomposed(Decomposition kind, Tensor x) {
  return x.wrap(DecomposeOp::create(x.builder(), x.type().clone({kSize + 2, kSize}), kind, x));
}

TEST(Decompose, GivesAnOrthonormalBasisThatSimplifiesTheMatrix) {
  for (Decomposition kind : {Decomposition::Eigh, Decomposition::Qr}) {
    Experiment e;
    Tensor x = e.input({kSize, kSize}, e.b.getF64Type());
    if (kind == Decomposition::Eigh)
      x = x + transpose(x, {1, 0});
    Tensor rows = decomposed(kind, x), basis = sliceAlong(rows, 0, 0, kSize);
    Tensor columns = transpose(basis, {1, 0}), turned = matmul(basis, x);
    Array result = e.expected(rows), products = e.expected(matmul(basis, columns));
    Array simple = e.expected(kind == Decomposition::Qr ? turned : matmul(turned, columns));
    forEachIndex({kSize, kSize}, [&](DimsRef at) {
      EXPECT_NEAR(products[at].real, at[0] == at[1], 1e-12);
      double value = result[{kSize, at[1]}].real;
      if (kind == Decomposition::Eigh || at[0] > at[1])
        EXPECT_NEAR(simple[at].real, at[0] == at[1] ? value : 0, 1e-12);
      if (at[0] < at[1])
        EXPECT_LE((result[{kSize, at[0]}].real), value);
      EXPECT_EQ((result[{kSize + 1, at[1]}].real), 1);
    });
  }
}

TEST(Decompose, GivesNanForWhatIsNotFinite) {
  Experiment e;
  Tensor x = e.input({kSize, kSize}, e.b.getF64Type()) / 0.0;
  Array result = e.expected(decomposed(Decomposition::Eigh, x));
  EXPECT_TRUE(std::isnan(result.elements.front().real));
  EXPECT_EQ(result.elements.back().real, 1);
}

} // namespace
} // namespace dtc::test
