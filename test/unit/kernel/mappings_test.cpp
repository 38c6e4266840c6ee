// Sizes on both sides of each choice in how a GPU's threads share the loops.
#include "test/unit/kernel/experiment.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace dtc::test {

using namespace graph;

namespace {

/// Two reductions, of which the second needs the first, and a result for each point.
SmallVector<Tensor> normalize(Tensor x, DimsRef dims) {
  auto spread = [&](Tensor y) { return broadcast(y, x.shape(), otherDims(x.rank(), dims)); };
  Tensor centered = x - spread(reduce(Reduction::Max, x, dims));
  Tensor total = reduce(Reduction::Sum, centered, dims);
  return {total, centered * spread(total)};
}

TEST(Mappings, RowsOfAnyLength) {
  Experiment e;
  SmallVector<Tensor> outputs;
  for (int64_t rows : {1, 3, 37})
    for (int64_t length : {2, 17, 64, 130, 768, 1031})
      outputs.append(normalize(e.input({rows, length}, e.b.getF32Type()), {1}));
  for (int64_t length : {8192, 20011, 30000})
    outputs.append(normalize(e.input({2, length}, e.b.getF32Type()), {1}));
  outputs.append(normalize(e.input({5, 7, 12}, e.b.getF32Type()), {0, 2}));
  outputs.append(normalize(e.input({70, 3, 49}, e.b.getF32Type()), {0, 2}));
  e.check(outputs);
}

TEST(Mappings, ColumnsOfAnyHeight) {
  Experiment e;
  SmallVector<Tensor> outputs;
  for (int64_t height : {2, 33, 251})
    for (int64_t columns : {2, 7, 12, 100})
      outputs.append(normalize(e.input({height, columns}, e.b.getF32Type()), {0}));
  outputs.append(normalize(e.input({5003, 4}, e.b.getF32Type()), {0}));
  outputs.append(normalize(e.input({3, 40, 36}, e.b.getF32Type()), {1}));
  e.check(outputs);
}

/// The shape of a norm's gradient: sums of columns before, between and after two along rows.
SmallVector<Tensor> sumBothWays(Tensor x, Tensor y) {
  Tensor gains = reduce(Reduction::Sum, x * y, {0}), biases = reduce(Reduction::Sum, y + 1, {0});
  Tensor result = y - broadcast(reduce(Reduction::Max, x + y, {1}), x.shape(), {0});
  return {gains, biases, result, reduce(Reduction::Sum, result, {0})};
}

TEST(Mappings, RowsAndColumnsInOneKernel) {
  Experiment e;
  SmallVector<Tensor> outputs;
  // The parts of 4,323 rows have 33 each, which leaves teams idle in their last turn.
  for (const Dims &shape : {Dims{4096, 8}, {4323, 13}, {4096, 136}})
    outputs.append(sumBothWays(e.input(shape, e.b.getF32Type()), e.input(shape, e.b.getF32Type())));
  Tensor x = e.input({4096, 12}, e.b.getF64Type());
  outputs.append(sumBothWays(x, x));
  e.check(outputs);
}

TEST(Mappings, AMaskThatItsReadersComputeAgain) {
  Experiment e;
  Type f32 = e.b.getF32Type();
  Tensor x = e.input({40, 24}, e.b.getBF16Type()), wide = convert(x, f32);
  Tensor shifted = wide - reduce(Reduction::Min, wide * e.input({40, 24}, f32), {0}) / 8;
  Tensor isKept = shifted > 0, y = select(isKept, shifted, fullLike(shifted, 0));
  Tensor gradient = select(isKept, matmul(y, e.input({24, 24}, f32)), fullLike(y, 0));
  e.check({gradient * reduce(Reduction::Max, gradient * wide, {0}) + wide});
}

TEST(Mappings, SumsOfExponentialsOverLongRows) {
  Experiment e;
  constexpr int64_t kRows = 6, kLength = 20011;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Array values(RankedTensorType::get({kRows, kLength}, e.b.getF32Type()));
  for (int64_t i = 0; i < kLength; ++i) {
    const auto drawn = static_cast<double>(e.draw(-8, 8)), rising = static_cast<double>(i) / 64;
    const std::array<double, kRows> column = {drawn - 1000,
                                              rising,
                                              i < kLength - 5 ? -kInfinity : drawn,
                                              -kInfinity,
                                              i == 700 ? kInfinity : drawn,
                                              i == 700 ? std::nan("") : drawn};
    for (auto [row, value] : llvm::enumerate(column))
      values.elements[row * kLength + i].real = value;
  }
  Tensor x = e.input(values), top = reduce(Reduction::Max, x, {1});
  Tensor finite = select(map(Function::Abs, {top}) < kInfinity, top, fullLike(top, 0));
  auto sumBelow = [&](Tensor shift) {
    return reduce(Reduction::Sum, map(Function::Exp, {x - broadcast(shift, x.shape(), {0})}), {1});
  };
  e.check({sumBelow(top), sumBelow(finite)}, 1e-5);
}

TEST(Mappings, ReductionsOfEveryType) {
  Experiment e;
  SmallVector<Tensor> outputs;
  for (Type type :
       std::initializer_list<Type>{e.b.getI1Type(), e.b.getI8Type(), e.b.getI16Type(),
                                   e.b.getI64Type(), e.b.getBF16Type(), e.b.getF64Type()}) {
    Tensor x = e.input({200, 104}, type, 100);
    for (const Dims &dims : {Dims{0}, {1}, {0, 1}})
      outputs.append({reduce(Reduction::Min, x, dims), reduce(Reduction::Sum, x, dims)});
  }
  e.check(outputs);
}

TEST(Mappings, MoreReductionsThanSharedMemoryHolds) {
  Experiment e;
  Tensor x = e.input({200, 128}, e.b.getF64Type());
  SmallVector<Tensor> outputs;
  for (int i = 0; i < 20; ++i)
    outputs.push_back(reduce(Reduction::Sum, x + i, {0}));
  e.check(outputs);
}

TEST(Mappings, ARowsResultOverwritesWhatItsTeamReads) {
  Experiment e;
  Tensor x = e.input({3, 2000}, e.b.getF32Type()), scale = e.input({3}, e.b.getF32Type());
  e.check({reduce(Reduction::Sum, x * broadcast(scale, x.shape(), {0}), {1}) + scale});
}

TEST(Mappings, Transposes) {
  Experiment e;
  SmallVector<Tensor> outputs;
  for (Type type : std::initializer_list<Type>{e.b.getF32Type(), e.b.getF16Type(), e.b.getI8Type(),
                                               e.b.getF64Type()})
    for (const Dims &shape : {Dims{2, 72, 40}, {3, 37, 12}, {2, 3, 50}})
      outputs.push_back(transpose(e.input(shape, type, 100), {0, 2, 1}));
  outputs.push_back(transpose(e.input({301, 263}, e.b.getF32Type(), 100), {1, 0}));
  e.check(outputs);
}

TEST(Mappings, PartsThatStartOnAndOffAVector) {
  Experiment e;
  SmallVector<Tensor> outputs;
  for (int64_t first : {8, 4, 6, 3}) {
    Tensor x = e.input({3, 5, 16}, e.b.getBF16Type()), y = e.input({3, 5, 16}, e.b.getBF16Type());
    Tensor head = sliceAlong(x, 2, 0, first) * sliceAlong(y, 2, 16 - first, first);
    Tensor joined = concat({head, sliceAlong(x + y, 2, first, 16 - first)}, 2);
    outputs.push_back(transpose(joined, {1, 0, 2}));
    outputs.push_back(padAlong(sliceAlong(x, 2, 0, first), 2, 0, 16 - first));
  }
  e.check(outputs);
}

TEST(Mappings, GathersAndScatters) {
  Experiment e;
  Type f32 = e.b.getF32Type(), i64 = e.b.getI64Type();
  SmallVector<Tensor> outputs;
  for (auto [rows, points, columns] : std::initializer_list<std::array<int64_t, 3>>{
           {50, 300, 200}, {1000, 33, 7}, {3, 100, 1}, {5000, 700, 1}}) {
    Tensor indices = map(Function::Abs, {e.input({2, points}, i64, rows - 1)});
    outputs.push_back(gather(e.input({rows, columns}, f32), indices, 0));
    outputs.push_back(scatter(e.input({2, points, columns}, f32), indices, 0, rows));
    outputs.push_back(scatter(e.input({2, points, columns}, f32), indices, 1, rows));
  }
  e.check(outputs);
}

TEST(Mappings, ScattersWhoseIndicesRepeat) {
  Experiment e;
  Type f32 = e.b.getF32Type(), i64 = e.b.getI64Type();
  SmallVector<Tensor> outputs;
  for (int64_t rows : {2, 32, 33, 5000}) {
    // Most are 0 or below, and a few are past the end. Both kinds are clamped.
    Tensor indices = e.input({2, 301}, i64, rows) - integer(e.b, rows / 2);
    indices = select(e.input({2, 301}, i64, 20) > 19, integer(e.b, rows + 7), indices);
    Tensor updates = e.input({2, 301, 12}, f32);
    outputs.push_back(e.input({rows, 12}, f32) + scatter(updates, indices, 0, rows));
    outputs.push_back(scatter(updates, indices, 1, rows));
  }
  e.check(outputs);
}

TEST(Mappings, MoreCallsThanOneTableHolds) {
  Experiment e;
  e.b.setOrigin(e.b.getOrigin().withPhase(Phase::Update));
  SmallVector<Tensor> outputs;
  for (int i = 0; i < 150; ++i) {
    Dims shape = {e.draw(2, i % 10 ? 20 : 3000)};
    outputs.push_back(e.input(shape, e.b.getF32Type()) * e.input(shape, e.b.getF32Type()));
  }
  e.check(outputs);
}

TEST(Mappings, MoreBuffersThanOneTableHolds) {
  Experiment e;
  SmallVector<Tensor> parts;
  for (int i = 0; i < 4200; ++i)
    parts.push_back(e.input({1, 2}, e.b.getF32Type(), 1000));
  e.check({concat(parts, 0)});
}

TEST(Mappings, PositionsBeyond32Bits) {
  Experiment e;
  constexpr int64_t kSide = int64_t{1} << 20;
  Tensor far = slice(iota(e.b, {kSide, kSide}), {5, 7}, {kSide / 8, kSide / 64}, {8, 64});
  std::vector<Array> results = e.run({far, reduce(Reduction::Max, far, {1})});
  EXPECT_EQ(results[0].elements[65].integer, (5 + kSide / 8) * kSide + 7 + kSide / 64);
  EXPECT_EQ(results[1].elements[7].integer, (5 + kSide / 8 * 7) * kSide + 7 + kSide / 64 * 63);
}

TEST(Mappings, ProductsWithABias) {
  Experiment e;
  Type f32 = e.b.getF32Type();
  auto product = [&] { return matmul(e.input({2, 5, 7}, f32), e.input({7, 5}, f32)); };
  Tensor early = product(), late = map(Function::Abs, {e.input({5}, f32)});
  e.check({early + late, e.input({5}, f32) + product(), product() + e.input({5, 1}, f32),
           transpose(product(), {2, 0, 1}) + e.input({5}, f32), product() + e.input({5, 5}, f32)});
}

} // namespace
} // namespace dtc::test
