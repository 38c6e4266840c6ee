#include "runtime/device/cuda/cudnn_graph.h"

#include "formats/plan/shard.h"
#include "support/text.h"

#include <dlfcn.h>

/// The library in which cudnn-frontend looks its functions up.
void *cudnn_frontend::cudnn_dlhandle = nullptr; // NOLINT(readability-identifier-naming)

namespace dtc::cuda {
namespace {

namespace fe = cudnn_frontend;

fe::DataType_t frontendTypeOf(fb::DType dtype) {
  switch (dtype) {
  case fb::DType::F16:
    return fe::DataType_t::HALF;
  case fb::DType::BF16:
    return fe::DataType_t::BFLOAT16;
  case fb::DType::F32:
    return fe::DataType_t::FLOAT;
  case fb::DType::F64:
    return fe::DataType_t::DOUBLE;
  default:
    throw InputError("cuDNN takes no tensors of {}", nameOf(toDType(dtype)));
  }
}

void check(fe::error_t status) {
  if (status.is_bad())
    throw RunError("cuDNN failed: {}", status.get_message());
}

std::shared_ptr<fe::graph::Graph> newGraph() {
  [[maybe_unused]] static const bool kIsConnected =
      (fe::cudnn_dlhandle = dlopen(dnn().library.path().c_str(), RTLD_LAZY)) != nullptr;
  return std::make_shared<fe::graph::Graph>();
}

} // namespace

CudnnGraph::CudnnGraph(const CudnnDevice &device, fb::DType dtype)
    : device_(device), graph_(newGraph()) {
  const fe::DataType_t wide = frontendTypeOf(dtype == fb::DType::F64 ? dtype : fb::DType::F32);
  graph_->set_io_data_type(frontendTypeOf(dtype))
      .set_intermediate_data_type(wide)
      .set_compute_data_type(wide)
      .set_sm_version(device.capability);
  // This object outlives the CUDA graphs that capture it.
  graph_->set_cuda_graph_retention(fe::CudaGraphRetention_t::NONE);
  if (device.handle != nullptr)
    return;
  auto properties = std::make_shared<fe::DeviceProperties>();
  check(properties->deserialize({device.properties.begin(), device.properties.end()}));
  graph_->set_device_properties(properties);
}

void CudnnGraph::describe(fe::graph::Tensor_attributes &tensor, const Layout &layout) {
  tensor.set_uid(++tensors_)
      .set_data_type(frontendTypeOf(layout.dtype))
      .set_dim(layout.sizes)
      .set_stride(layout.strides)
      .set_alignment(layout.alignment);
}

CudnnGraph::Tensor CudnnGraph::input(const Layout &layout) {
  fe::graph::Tensor_attributes tensor;
  describe(tensor, layout);
  return graph_->tensor(tensor);
}

void CudnnGraph::output(const Tensor &result, const Layout &layout) {
  describe(result->set_output(true), layout);
}

CudnnGraph::Tensor CudnnGraph::number(float value) {
  return std::make_shared<fe::graph::Tensor_attributes>(value);
}

std::optional<std::string> CudnnGraph::build(int64_t workspaceBytes,
                                             std::vector<fe::NumericalNote_t> barred,
                                             const std::vector<fe::NumericalNote_t> &required) {
  if (device_.isDeterministic)
    barred.push_back(fe::NumericalNote_t::NONDETERMINISTIC);
  fe::error_t status = graph_->validate();
  if (status.is_good())
    status = graph_->build_operation_graph(device_.handle);
  if (status.is_good())
    status = graph_->create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK});
  if (status.is_good())
    status = graph_->deselect_numeric_notes(barred)
                 .select_numeric_notes(required)
                 .deselect_workspace_greater_than(workspaceBytes)
                 .check_support();
  if (status.is_good())
    status = graph_->build_plans();
  if (status.is_bad()) {
    const std::string message = status.get_message();
    return message.substr(0, message.find('\n'));
  }
  // The limit above leaves out what the frontend itself keeps in the workspace.
  int64_t needed = 0;
  check(graph_->get_workspace_size(needed));
  if (needed > workspaceBytes)
    return fmt::format("it needs a workspace of {}, and the plan has {}", formatBytes(needed),
                       formatBytes(workspaceBytes));
  return std::nullopt;
}

void CudnnGraph::run(std::span<void *const> addresses, void *workspace) const {
  std::unordered_map<int64_t, void *> byId;
  for (int64_t id = 0; void *address : addresses)
    byId[++id] = address;
  check(graph_->execute(device_.handle, byId, workspace));
}

} // namespace dtc::cuda
