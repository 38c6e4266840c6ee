#include "runtime/device/cuda/cudnn_graph.h"

#include <algorithm>

namespace dtc::cuda {
namespace {

constexpr cudnnDataType_t kFloat = CUDNN_DATA_FLOAT;

cudnnBackendDescriptor_t create(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t descriptor = nullptr;
  dnn().cudnnBackendCreateDescriptor(type, &descriptor);
  return descriptor;
}

/// Returns how many values there are.
int64_t fetch(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
              cudnnBackendAttributeType_t type, void *values, int64_t room = 1) {
  int64_t count = 0;
  dnn().cudnnBackendGetAttribute(descriptor, name, type, room, &count, values);
  return count;
}

} // namespace

CudnnGraph::Descriptor::Descriptor(cudnnBackendDescriptorType_t type)
    : Owned(create(type), dnn().cudnnBackendDestroyDescriptor) {}

CudnnGraph::Descriptor &CudnnGraph::Descriptor::set(cudnnBackendAttributeName_t name,
                                                    cudnnBackendAttributeType_t type,
                                                    const void *values, size_t count) {
  dnn().cudnnBackendSetAttribute(get(), name, type, static_cast<int64_t>(count), values);
  return *this;
}

CudnnGraph::Descriptor &CudnnGraph::Descriptor::link(cudnnBackendAttributeName_t name,
                                                     cudnnBackendDescriptor_t other) {
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, static_cast<const void *>(&other));
}

cudnnBackendDescriptor_t CudnnGraph::Descriptor::finish() {
  dnn().cudnnBackendFinalize(get());
  return get();
}

//===--- Tensors ---===//

CudnnGraph::Tensor CudnnGraph::addTensor(cudnnDataType_t type, Sizes sizes, Sizes strides,
                                         Place place) {
  const int64_t id = std::ssize(descriptors_) + 1, alignment = 16;
  const bool isVirtual = place == Place::Nowhere, isByValue = place == Place::Host;
  if (!isVirtual)
    (isByValue ? numberIds_ : deviceIds_).push_back(id);
  return {add(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
              .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type)
              .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, sizes.data(), sizes.size())
              .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides.data(), strides.size())
              .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &id)
              .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &alignment)
              .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, &isVirtual)
              .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, &isByValue)
              .finish(),
          sizes, strides};
}

CudnnGraph::Tensor CudnnGraph::inMemory(cudnnDataType_t type, Sizes sizes, Sizes strides) {
  return addTensor(type, sizes, strides, Place::Device);
}

CudnnGraph::Tensor CudnnGraph::number(float value) {
  numbers_.push_back(value);
  return addTensor(kFloat, {1, 1, 1, 1}, {1, 1, 1, 1}, Place::Host);
}

CudnnGraph::Tensor CudnnGraph::passing(Sizes sizes, cudnnDataType_t type) {
  return addTensor(type, sizes, {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1},
                   Place::Nowhere);
}

//===--- Operations ---===//

CudnnGraph::Tensor CudnnGraph::map(cudnnPointwiseMode_t mode,
                                   std::initializer_list<Tensor> operands, Tensor result,
                                   cudnnDataType_t arithmetic, int64_t axis) {
  Descriptor &function =
      add(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, &mode)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, &arithmetic);
  if (axis >= 0)
    function.set(CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, &axis);
  Descriptor &operation = add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
                              .link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.finish())
                              .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result.descriptor);
  constexpr std::array kNames = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                 CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                 CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  for (size_t i = 0; const Tensor &operand : operands)
    operation.link(kNames.at(i++), operand.descriptor);
  operations_.push_back(operation.finish());
  return result;
}

CudnnGraph::Tensor CudnnGraph::reduce(cudnnReduceTensorOp_t reduction, Tensor x, Tensor result) {
  Descriptor &function =
      add(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
          .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, &reduction)
          .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &kFloat);
  operations_.push_back(add(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
                            .link(CUDNN_ATTR_OPERATION_REDUCTION_DESC, function.finish())
                            .link(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor)
                            .link(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result.descriptor)
                            .finish());
  return result;
}

CudnnGraph::Tensor CudnnGraph::multiply(Tensor a, Tensor b, Tensor result) {
  Descriptor &product = add(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                            .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &kFloat);
  operations_.push_back(add(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
                            .link(CUDNN_ATTR_OPERATION_MATMUL_DESC, product.finish())
                            .link(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor)
                            .link(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor)
                            .link(CUDNN_ATTR_OPERATION_MATMUL_CDESC, result.descriptor)
                            .finish());
  return result;
}

// To cuDNN, a reshape is the same memory under other sizes and strides.
CudnnGraph::Tensor CudnnGraph::transpose(Tensor x, cudnnDataType_t type) {
  std::swap(x.sizes[2], x.sizes[3]);
  std::swap(x.strides[2], x.strides[3]);
  const Tensor result = addTensor(type, x.sizes, x.strides, Place::Nowhere);
  operations_.push_back(add(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
                            .link(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor)
                            .link(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result.descriptor)
                            .finish());
  return result;
}

//===--- Engines ---===//

bool CudnnGraph::chooseEngine(int64_t workspaceBytes) {
  const auto *handle = static_cast<const void *>(&handle_);
  Descriptor &graph = add(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                          .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
                          .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                               static_cast<const void *>(operations_.data()), operations_.size());
  const cudnnBackendHeurMode_t mode = CUDNN_HEUR_MODE_A;
  Descriptor &ranking = add(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                            .link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph.finish())
                            .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &mode);
  if (dnn().cudnnBackendFinalize.unchecked(ranking) != CUDNN_STATUS_SUCCESS)
    return false;
  auto fetchRanked = [&](std::span<cudnnBackendDescriptor_t> into) {
    return fetch(ranking, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                 static_cast<void *>(into.data()), std::ssize(into));
  };
  std::vector<cudnnBackendDescriptor_t> configurations(fetchRanked({}));
  for (cudnnBackendDescriptor_t &configuration : configurations)
    configuration = add(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  configurations.resize(fetchRanked(configurations));

  for (cudnnBackendDescriptor_t configuration : configurations) {
    if (!isDeterministic(configuration))
      continue;
    Descriptor &plan = add(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                           .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
                           .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    // Only now does an engine say whether it takes these sizes.
    if (dnn().cudnnBackendFinalize.unchecked(plan) != CUDNN_STATUS_SUCCESS)
      continue;
    int64_t bytes = 0;
    fetch(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &bytes);
    if (bytes <= workspaceBytes) {
      plan_ = plan;
      return true;
    }
  }
  return false;
}

bool CudnnGraph::isDeterministic(cudnnBackendDescriptor_t configuration) {
  cudnnBackendDescriptor_t engine = add(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  fetch(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR,
        static_cast<void *>(&engine));
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  notes.resize(fetch(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                     notes.data(), std::ssize(notes)));
  return std::ranges::find(notes, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) == notes.end();
}

void CudnnGraph::run(std::span<void *const> addresses, void *workspace) const {
  std::vector<int64_t> ids = deviceIds_;
  ids.insert(ids.end(), numberIds_.begin(), numberIds_.end());
  std::vector<const void *> pointers(addresses.begin(), addresses.end());
  for (const float &number : numbers_)
    pointers.push_back(&number);
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids.data(), ids.size())
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
           static_cast<const void *>(pointers.data()), pointers.size())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
           static_cast<const void *>(&workspace));
  dnn().cudnnBackendExecute(handle_, plan_, pack.finish());
}

} // namespace dtc::cuda
