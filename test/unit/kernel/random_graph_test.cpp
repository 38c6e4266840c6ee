// Seeded random graphs over small whole numbers, on which every order of summation is exact.
#include "test/unit/kernel/experiment.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace dtc::test {

using namespace graph;

namespace {

class RandomGraph : public Experiment {
public:
  RandomGraph(uint64_t seed, int64_t mostElements, int ops)
      : Experiment(seed), mostElements(mostElements) {
    for (int i = 0; i < ops; ++i) {
      // The end of the graph is an update, whose calls are batched.
      b.setOrigin(Origin(b.getUnknownLoc(), 3 * i < 2 * ops ? Phase::Forward : Phase::Update));
      Tensor next = values.empty() || draw(0, 15) == 0 ? input(anyShape(), anyType()) : derive();
      if (next.type().getNumElements() <= mostElements)
        values.push_back(keepSmall(next));
    }
  }

  SmallVector<Tensor> outputs() {
    SmallVector<Tensor> chosen = values;
    llvm::erase_if(chosen, [&](Tensor x) { return !x.value().use_empty() && draw(0, 7); });
    return chosen;
  }

private:
  template <typename T>
  T oneOf(std::initializer_list<T> choices) {
    return std::data(choices)[draw(0, std::ssize(choices) - 1)];
  }

  Type anyType() {
    return draw(0, 1)
               ? b.getF32Type()
               : oneOf<Type>({b.getI1Type(), b.getI8Type(), b.getI16Type(), b.getI32Type(),
                              b.getI64Type(), b.getF16Type(), b.getBF16Type(), b.getF64Type()});
  }

  Dims anyShape() {
    Dims shape;
    for (int64_t rank = draw(0, 4); rank > 0 || product(shape) * 64 < mostElements / 16; --rank) {
      shape.push_back(oneOf({1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 33, 64, 70}));
      if (product(shape) > mostElements)
        shape.back() = 1;
    }
    return shape;
  }

  Dims someDims(int64_t rank) {
    Dims dims = range(0, rank);
    llvm::erase_if(dims, [&](int64_t) { return draw(0, 1); });
    return dims;
  }

  Dims shuffled(Dims dims) {
    for (int64_t i = std::ssize(dims) - 1; i > 0; --i)
      std::swap(dims[i], dims[draw(0, i)]);
    return dims;
  }

  Tensor recent() {
    int64_t count = std::ssize(values);
    return values[draw(draw(0, 3) ? std::max<int64_t>(count - 3, 0) : 0, count - 1)];
  }

  /// An earlier value if one has as many elements, and otherwise a new input.
  Tensor shaped(DimsRef shape, Type type) {
    for (int attempt = 0; attempt < 6; ++attempt)
      if (Tensor x = recent(); x.type().getNumElements() == product(shape))
        return convert(reshape(x, shape), type);
    return input(shape, type);
  }

  Tensor keepSmall(Tensor x) {
    auto isLarge = [](Number n) { return std::abs(n.real) > 8 || std::abs(n.integer) > 8; };
    return llvm::any_of(expected(x).elements, isLarge) ? map(Function::Rem, {x, fullLike(x, 7)})
                                                       : x;
  }

  Tensor combine(Tensor x, Tensor y) {
    using enum Function;
    if (draw(0, 5) == 0)
      return select(x < y, y, shaped(x.shape(), x.elementType()));
    return map(oneOf({Add, Sub, Mul, Max, Min, Le}), {x, y});
  }

  Tensor anyReshape(Tensor x) {
    Dims shape;
    for (int64_t left = x.type().getNumElements(); left > 1; left /= shape.back()) {
      shape.push_back(shape.size() < 3 ? draw(1, std::min<int64_t>(left, 40)) : left);
      while (left % shape.back())
        ++shape.back();
    }
    return reshape(x, shape);
  }

  Tensor anySlice(Tensor x) {
    Dims starts(x.rank(), 0), steps(x.rank(), 1), shape(x.shape());
    for (int64_t dim : someDims(x.rank())) {
      starts[dim] = draw(0, shape[dim] - 1);
      steps[dim] = oneOf({1, 1, 1, 2, 3, 5, -1, -2});
      shape[dim] = 1 + (steps[dim] > 0 ? shape[dim] - 1 - starts[dim] : -starts[dim]) / steps[dim];
    }
    return slice(x, starts, steps, shape);
  }

  Tensor anyPad(Tensor x) {
    Dims starts(x.rank(), 0), steps(x.rank(), 1), shape(x.shape());
    for (int64_t dim : someDims(x.rank())) {
      starts[dim] = draw(0, 3);
      steps[dim] = oneOf({1, 1, 2, 3});
      shape[dim] = starts[dim] + (shape[dim] - 1) * steps[dim] + draw(1, 3);
    }
    return pad(x, starts, steps, shape);
  }

  Tensor anyConcat(Tensor x) {
    int64_t dim = draw(0, x.rank() - 1);
    SmallVector<Tensor> parts = {x};
    for (int64_t more = oneOf({1, 1, 2, 3, 5, 6}); more > 0; --more) {
      Dims shape(x.shape());
      shape[dim] = draw(0, 2) ? shape[dim] : draw(1, 4);
      parts.push_back(shaped(shape, x.elementType()));
    }
    return concat(parts, dim);
  }

  Tensor anyReduction(Tensor x, DimsRef dims) {
    return reduce(oneOf({Reduction::Sum, Reduction::Sum, Reduction::Max, Reduction::Min}), x, dims);
  }

  Tensor anyDot(Tensor x) {
    x = x.isFloat() ? x : convert(x, b.getF32Type());
    Dims paired = shuffled(someDims(x.rank()));
    Dims shape = join({pick(x.shape(), paired), draw(0, 1) ? Dims{draw(1, 9)} : Dims{2, 3}});
    Dims order = shuffled(range(0, std::ssize(shape))), partners;
    Tensor y = transpose(shaped(shape, x.elementType()), order);
    for (int64_t dim : range(0, std::ssize(paired)))
      partners.push_back(llvm::find(order, dim) - order.begin());
    size_t batch = draw(0, std::ssize(paired) / 2);
    return dot(x, y, DimsRef(paired).take_front(batch), DimsRef(partners).take_front(batch),
               DimsRef(paired).drop_front(batch), DimsRef(partners).drop_front(batch));
  }

  Tensor derive() {
    Tensor x = recent();
    Dims dims = someDims(x.rank());
    int64_t dim = draw(0, std::max<int64_t>(x.rank() - 1, 0));
    Type i64 = b.getI64Type(), type = x.elementType();
    switch (draw(0, x.rank() ? 19 : 6)) {
    case 0:
    case 1:
      return combine(x, shaped(x.shape(), type));
    case 2:
      return combine(x, broadcast(shaped(pick(x.shape(), dims), type), x.shape(), dims));
    case 3:
      return convert(x, anyType());
    case 4:
      return x.wrap(BarrierOp::create(b, x.type(), x, 0));
    case 5:
      return broadcastTo(x, join({{draw(1, 5)}, x.shape()}));
    case 6:
      return combine(x, convert(map(Function::Rem, {iota(b, x.shape()), integer(b, 5)}), type));
    case 7:
    case 8:
      return anyReshape(x);
    case 9:
    case 10:
      return transpose(x, shuffled(range(0, x.rank())));
    case 11:
      return anySlice(x);
    case 12:
      return anyPad(x);
    case 13:
      return anyConcat(x);
    case 14:
      return anyReduction(x, dims);
    case 15:
    case 16:
      return combine(
          x, broadcast(keepSmall(anyReduction(x, dims)), x.shape(), otherDims(x.rank(), dims)));
    case 17:
      return anyDot(x);
    case 18:
      return gather(x, shaped(join({x.shape().take_front(dim), {draw(1, 20)}}), i64), dim);
    default:
      return scatter(type.isInteger(1) ? convert(x, i64) : x,
                     shaped(x.shape().take_front(draw(dim, x.rank())), i64), dim, draw(1, 6));
    }
  }

  int64_t mostElements;
  SmallVector<Tensor> values;
};

/// DTC_TEST_SEEDS multiplies the number of graphs, for a longer search.
void checkGraphs(int count, int64_t mostElements, int ops, StringRef target) {
  const char *factor = std::getenv("DTC_TEST_SEEDS");
  for (int seed = 0; seed < count * (factor ? std::stoi(factor) : 1); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    RandomGraph graph(seed + mostElements, mostElements, ops);
    ASSERT_NO_FATAL_FAILURE(graph.check(graph.outputs(), 0, target));
  }
}

TEST(RandomGraphs, Small) { checkGraphs(60, 2000, 30, testedTarget()); }
TEST(RandomGraphs, LargeEnoughToSplit) { checkGraphs(8, 100000, 15, testedTarget()); }
TEST(RandomGraphs, OnTheOldestProcessor) { checkGraphs(10, 1000, 30, "cpu:x86-64"); }

} // namespace
} // namespace dtc::test
