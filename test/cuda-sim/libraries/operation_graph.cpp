#include "test/cuda-sim/libraries/operation_graph.h"

#include <cmath>
#include <random>

namespace cudasim::dnn {
namespace {

using Index = std::array<int64_t, 4>;
using Sizes = std::vector<int64_t>;

/// A tensor's elements in row-major order. A dimension of size 1 repeats.
struct Values {
  explicit Values(const Sizes &sizes, double fill = 0)
      : sizes(sizes), elements(sizes[0] * sizes[1] * sizes[2] * sizes[3], fill) {}

  double &operator[](const Index &index) {
    int64_t position = 0;
    for (size_t dim = 0; dim < index.size(); ++dim)
      position = position * sizes[dim] + (sizes[dim] == 1 ? 0 : index[dim]);
    return elements[position];
  }
  /// The index at which a tensor with more `heads` finds its group's element.
  Index grouped(Index index, int64_t heads) const {
    index[1] /= heads / sizes[1];
    return index;
  }

  Sizes sizes;
  std::vector<double> elements;
};

template <typename Visit>
void forEachIndex(const Sizes &sizes, Visit visit) {
  for (int64_t b = 0; b < sizes[0]; ++b)
    for (int64_t h = 0; h < sizes[1]; ++h)
      for (int64_t row = 0; row < sizes[2]; ++row)
        for (int64_t column = 0; column < sizes[3]; ++column)
          visit(Index{b, h, row, column});
}

double applyAt(const Operation &op, std::span<Values *> x, const Index &index) {
  const double a = (*x[0])[index], b = x.size() > 1 ? (*x[1])[index] : 0;
  switch (op.mode) {
  case CUDNN_POINTWISE_ADD:
    return a + b;
  case CUDNN_POINTWISE_SUB:
    return a - b;
  case CUDNN_POINTWISE_MUL:
    return a * b;
  case CUDNN_POINTWISE_DIV:
    return a / b;
  case CUDNN_POINTWISE_EXP:
    return std::exp(a);
  case CUDNN_POINTWISE_LOG:
    return std::log(a);
  case CUDNN_POINTWISE_CMP_GE:
    return a >= b;
  case CUDNN_POINTWISE_CMP_GT:
    return a > b;
  case CUDNN_POINTWISE_GEN_INDEX:
    return static_cast<double>(index[op.axis]);
  case CUDNN_POINTWISE_BINARY_SELECT:
    return (*x[2])[index] != 0 ? a : b;
  default:
    return a;
  }
}

Values compute(const Operation &op, std::span<Values *> x) {
  const bool isMax =
      op.kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR && op.mode == CUDNN_REDUCE_TENSOR_MAX;
  Values y(op.result.sizes, isMax ? -HUGE_VAL : 0);
  if (op.kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    forEachIndex(x[0]->sizes, [&](const Index &i) {
      double &total = y[y.grouped(i, x[0]->sizes[1])];
      total = isMax ? std::max(total, (*x[0])[i]) : total + (*x[0])[i];
    });
    return y;
  }
  forEachIndex(y.sizes, [&](const Index &i) {
    if (op.kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      y[i] = applyAt(op, x, i);
    else if (op.kind == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
      y[i] = (*x[0])[{i[0], i[1], i[3], i[2]}];
    else
      for (int64_t k = 0; k < x[0]->sizes[3]; ++k)
        y[i] += (*x[0])[{i[0], i[1], i[2], k}] *
                (*x[1])[x[1]->grouped({i[0], i[1], k, i[3]}, y.sizes[1])];
  });
  return y;
}

double roundTo(cudnnDataType_t type, double value) {
  if (type == CUDNN_DATA_HALF)
    return Half::widen(Half::narrow(value));
  return type == CUDNN_DATA_BFLOAT16 ? BrainFloat::widen(BrainFloat::narrow(value))
                                     : static_cast<float>(value);
}

bool isProduct(const Operation &op) { return op.kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR; }

/// One of the 16-bit matrices in memory, whose features must be contiguous and aligned.
bool suitsKernel(const GraphTensor &tensor) {
  const size_t features = tensor.strides[3] == 1 ? 3 : 2;
  return (tensor.type == CUDNN_DATA_HALF || tensor.type == CUDNN_DATA_BFLOAT16) &&
         tensor.alignment >= 16 && tensor.sizes[features] % 8 == 0 &&
         tensor.sizes[features] <= 256 && std::ranges::count(tensor.strides, 1) == 1 &&
         std::ranges::all_of(tensor.strides, [](int64_t n) { return n == 1 || n % 8 == 0; });
}

} // namespace

void Operation::check() const {
  auto repeats = [](const Sizes &small, const Sizes &large) {
    return std::ranges::equal(small, large, [](int64_t a, int64_t b) { return a == b || a == 1; });
  };
  auto withHeadsOf = [](const GraphTensor &other, Sizes sizes) {
    sizes[1] = other.sizes[1] % sizes[1] == 0 ? other.sizes[1] : sizes[1];
    return sizes;
  };
  const GraphTensor &x = operands.front();
  require(x.sizes.size() == 4 && operands.back().sizes.size() == 4 && result.sizes.size() == 4,
          kUnsupported, "only convolutions are simulated in five dimensions");
  if (kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) {
    static const std::map<int, size_t> kOperands = {
        {CUDNN_POINTWISE_ADD, 2},          {CUDNN_POINTWISE_SUB, 2},
        {CUDNN_POINTWISE_MUL, 2},          {CUDNN_POINTWISE_DIV, 2},
        {CUDNN_POINTWISE_EXP, 1},          {CUDNN_POINTWISE_LOG, 1},
        {CUDNN_POINTWISE_CMP_GE, 2},       {CUDNN_POINTWISE_CMP_GT, 2},
        {CUDNN_POINTWISE_GEN_INDEX, 1},    {CUDNN_POINTWISE_IDENTITY, 1},
        {CUDNN_POINTWISE_BINARY_SELECT, 3}};
    require(kOperands.contains(mode), kUnsupported, "pointwise mode {} is not simulated", mode);
    require(operands.size() == kOperands.at(mode) && x.sizes == result.sizes &&
                std::ranges::all_of(operands, [&](auto &t) { return repeats(t.sizes, x.sizes); }) &&
                (mode != CUDNN_POINTWISE_GEN_INDEX || (axis >= 0 && axis < 4)),
            kBad, "the operands do not fit pointwise mode {}", mode);
  } else if (kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR) {
    require(mode == CUDNN_REDUCE_TENSOR_ADD || mode == CUDNN_REDUCE_TENSOR_MAX, kUnsupported,
            "reduction {} is not simulated", mode);
    require(repeats(withHeadsOf(x, result.sizes), x.sizes), kBad, "a reduction's sizes do not fit");
  } else if (kind == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR) {
    auto swapped = [](const Sizes &n) { return Sizes{n[0], n[1], n[3], n[2]}; };
    require(result.sizes == swapped(x.sizes) && result.strides == swapped(x.strides), kUnsupported,
            "only reshapes that transpose are simulated");
  } else {
    const Sizes &a = x.sizes, b = withHeadsOf(x, operands.back().sizes);
    require(b == Sizes{a[0], a[1], a[3], b[3]} && result.sizes == Sizes{a[0], a[1], a[2], b[3]},
            kBad, "a product's sizes do not fit");
  }
}

std::map<int64_t, GraphTensor> OperationGraph::boundTensors() const {
  std::map<int64_t, GraphTensor> tensors;
  for (const Operation &op : operations) {
    for (const GraphTensor &operand : op.operands)
      tensors.emplace(operand.id, operand);
    tensors.emplace(op.result.id, op.result);
  }
  std::erase_if(tensors, [](const auto &entry) { return entry.second.isVirtual; });
  return tensors;
}

bool OperationGraph::isAttention() const {
  const auto products = std::ranges::count_if(operations, isProduct);
  auto suits = [](const GraphTensor &tensor) {
    return tensor.isVirtual || tensor.type == CUDNN_DATA_FLOAT || suitsKernel(tensor);
  };
  return (products == 2 || products == 5) && std::ranges::all_of(operations, [&](const auto &op) {
           return !isProduct(op) || (std::ranges::all_of(op.operands, suits) && suits(op.result));
         });
}

bool OperationGraph::isDeterministic() const {
  return std::ranges::none_of(operations, [](const Operation &op) {
    return isProduct(op) && !op.result.isVirtual && op.result.type == CUDNN_DATA_FLOAT;
  });
}

// The deterministic gradient keeps the 16-bit gradients of all scores, in tiles of 64.
int64_t OperationGraph::workspaceBytes() const {
  constexpr int64_t kTile = 64, kAlways = 256;
  if (convolution)
    return convolution->workspaceBytes();
  if (std::ranges::count_if(operations, isProduct) == 2 || !isDeterministic())
    return kAlways;
  const Sizes &n = std::ranges::find_if(operations, isProduct)->result.sizes;
  auto padded = [](int64_t size) { return (size + kTile - 1) / kTile * kTile; };
  return kAlways + n[0] * n[1] * padded(n[2]) * (padded(n[3]) * 2 + 4);
}

void OperationGraph::run(const std::map<int64_t, uint64_t> &addresses,
                         const std::map<int64_t, double> &numbers, bool isDeterministic) const {
  std::minstd_rand noise(std::random_device{}());
  auto inMemory = [&](const GraphTensor &tensor) {
    return StridedTensor{"a tensor of a cuDNN graph", elementOf(tensor.type), tensor.sizes,
                         tensor.strides, addresses.at(tensor.id)};
  };
  std::map<int64_t, Values> known;
  for (const Operation &op : operations) {
    std::vector<Values *> operands;
    for (const GraphTensor &operand : op.operands) {
      auto [entry, isNew] = known.try_emplace(operand.id, operand.sizes);
      if (isNew)
        entry->second.elements =
            operand.isByValue ? std::vector{numbers.at(operand.id)} : inMemory(operand).read();
      operands.push_back(&entry->second);
    }
    Values &result = known.emplace(op.result.id, compute(op, operands)).first->second;
    for (double &element : result.elements)
      element =
          roundTo(op.result.type, isDeterministic || !isProduct(op)
                                      ? element
                                      : element * (1 + 0x1p-14 * static_cast<double>(noise() % 2)));
    if (!op.result.isVirtual)
      inMemory(op.result).write(result.elements);
  }
}

} // namespace cudasim::dnn
