#include "formats/plan/slow_product.h"
#include "formats/plan/validate.h"
#include "runtime/comm/group.h"
#include "runtime/device/cpu/host.h"
#include "runtime/executor/executor.h"
#include "runtime/executor/tensors.h"
#include "test/unit/runtime/plan_builder.h"

#include <gtest/gtest.h>
#include <random>

namespace dtc::test {
namespace {

/// A batch of matrices with gaps between their lines, holding small integers so that sums are
/// exact.
struct Operand {
  Operand(int64_t batch, int64_t rows, int64_t columns, std::mt19937 &random) {
    const bool rowMajor = random() % 2 == 0;
    const int64_t pitch = (rowMajor ? columns : rows) + static_cast<int64_t>(random() % 3);
    const int64_t matrix = pitch * (rowMajor ? rows : columns);
    layout = {{}, 3, {matrix}, rowMajor ? pitch : 1, rowMajor ? 1 : pitch};
    values.resize(3 + batch * matrix);
    for (double &value : values)
      value = static_cast<double>(random() % 9) - 4;
  }

  double &at(int64_t batch, int64_t row, int64_t column) {
    return values[layout.offset + batch * layout.batch_strides[0] + row * layout.row_stride +
                  column * layout.column_stride];
  }

  fb::MatrixLayoutT layout;
  std::vector<double> values;
};

/// One for each width of vector that this processor has.
std::vector<std::vector<std::string>> featureSets() {
  std::vector<std::vector<std::string>> sets = {
      {}, {"avx2", "fma", "f16c"}, {"avx512f", "avx512bw", "avx512dq", "avx512vl", "fma"}};
  std::erase_if(sets, [](const auto &set) { return !cpu::missingFeatures(set).empty(); });
  return sets;
}

void expectProduct(int64_t batch, int64_t m, int64_t n, int64_t k,
                   const std::vector<std::string> &features, std::mt19937 &random) {
  Operand a(batch, m, k, random), b(batch, k, n, random), c(batch, m, n, random);
  Operand bias(1, 1, n, random), addend = c;
  std::ranges::reverse(addend.values);
  if (random() % 4 == 0)
    b.layout.batch_strides = {0};
  fb::MatmulT matmul;
  matmul.dtype = fb::DType::F32;
  matmul.batch = {batch};
  std::tie(matmul.m, matmul.n, matmul.k) = std::tuple(m, n, k);
  matmul.a = std::make_unique<fb::MatrixLayoutT>(a.layout);
  matmul.b = std::make_unique<fb::MatrixLayoutT>(b.layout);
  matmul.c = std::make_unique<fb::MatrixLayoutT>(c.layout);
  const bool hasBias = matmul.bias = batch == 1 && k > 0 && c.layout.column_stride == 1;
  const bool hasAddend = matmul.addend = k > 0 && random() % 2 == 0;
  const bool isInPlace = random() % 2 == 0;
  for (auto *sizes : {&matmul.batch, &matmul.a->batch_strides, &matmul.b->batch_strides,
                      &matmul.c->batch_strides})
    sizes->resize(hasBias ? 0 : 1);

  PlanBuilder builder;
  builder.plan.target->features = features;
  const std::array operands = {&a, &b, &bias, &addend, &c};
  std::vector<fb::Span> buffers;
  buffers.reserve(operands.size());
  for (const Operand *operand : operands)
    buffers.push_back(builder.spanOf(
        *builder
             .addState(std::to_string(buffers.size()), {DType::F32, {std::ssize(operand->values)}})
             .tensor));
  if (isInPlace)
    buffers[3] = buffers[4];
  if (!hasAddend)
    buffers.erase(buffers.begin() + 3);
  if (!hasBias)
    buffers.erase(buffers.begin() + 2);
  const fb::PlanT &plan = builder.plan;
  addInvocation(add(trainOf(plan).commands, builder.launchOf(std::move(matmul))), buffers);
  validatePlan(plan, "plan");

  SoloGroup solo;
  Executor executor(plan, solo, {.threads = 1 + random() % 6});
  for (size_t i = 0; i < operands.size(); ++i)
    writeValues(executor, *plan.state[i]->tensor, operands[i]->values);
  executor.run(trainOf(plan));
  for (int64_t p = 0; p < batch; ++p)
    for (int64_t i = 0; i < m; ++i)
      for (int64_t j = 0; j < n; ++j) {
        double &sum = c.at(p, i, j);
        sum = !hasAddend ? 0 : isInPlace ? sum : addend.at(p, i, j);
        sum += hasBias ? bias.values[j] : 0;
        for (int64_t l = 0; l < k; ++l)
          sum += a.at(p, i, l) * b.at(p, l, j);
      }
  ASSERT_TRUE(readValues(executor, *plan.state.back()->tensor) == c.values)
      << batch << " x " << m << " x " << n << " x " << k << " with " << features.size()
      << " features";
}

TEST(Matmul, IsExactOnAnyLayoutAndLeavesTheGapsAlone) {
  constexpr std::array<int64_t, 16> kSizes = {0,  1,  1,  2,  5,  7,  8,   16,
                                              17, 30, 44, 64, 65, 80, 128, 200};
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed): a test must repeat.
  auto size = [&] { return kSizes[random() % kSizes.size()]; };
  for (const auto &features : featureSets()) {
    for (int i = 0; i < 400 && !HasFailure(); ++i) {
      const int64_t m = size(), n = size(), k = size();
      expectProduct(1 + i % 3, m, n, k, features, random);
    }
    expectProduct(64, 17, 17, 16, features, random);
  }
}

TEST(Matmul, IsExactOverSeveralBlocks) {
  std::mt19937 random(0); // NOLINT(bugprone-random-generator-seed): a test must repeat.
  for (const auto &features : featureSets())
    for (int i = 0; i < 8 && !HasFailure(); ++i) {
      expectProduct(1, 103, 141, 1100, features, random);
      expectProduct(1, 201, 1100, 19, features, random);
      expectProduct(1, 11, 48, 1072, features, random);
    }
}

TEST(SlowProduct, NamesTheCause) {
  auto dense = [](int64_t columns) {
    return std::make_unique<fb::MatrixLayoutT>(fb::MatrixLayoutT{{}, 0, {}, columns, 1});
  };
  fb::MatmulT matmul;
  matmul.dtype = fb::DType::BF16;
  std::tie(matmul.m, matmul.n, matmul.k) = std::tuple(197, 16, 8);
  std::tie(matmul.a, matmul.b, matmul.c) = std::tuple(dense(8), dense(16), dense(16));
  EXPECT_FALSE(whyProductIsSlow(matmul));

  matmul.c->offset = 4;
  EXPECT_EQ(whyProductIsSlow(matmul).value().reason,
            "its result has rows of 16 elements that are not aligned to 16 bytes");
  matmul.wide = true;
  EXPECT_FALSE(whyProductIsSlow(matmul));
  // Rows that start in the right places must end there too.
  matmul.n = 10;
  EXPECT_EQ(whyProductIsSlow(matmul).value().cause, SlowProduct::Cause::Misaligned);

  std::tie(matmul.dtype, matmul.wide, matmul.n) = std::tuple(fb::DType::F32, false, 12);
  EXPECT_EQ(whyProductIsSlow(matmul).value().cause, SlowProduct::Cause::FullPrecision);
  matmul.tf32 = true;
  EXPECT_FALSE(whyProductIsSlow(matmul));
}

} // namespace
} // namespace dtc::test
