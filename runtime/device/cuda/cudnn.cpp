#include "runtime/device/cuda/cudnn.h"

#include "runtime/plan/shard.h"

namespace dtc::cuda {

const Cudnn &dnn() {
  static const Cudnn kLibrary;
  return kLibrary;
}

std::string Cudnn::explain(cudnnStatus_t status) {
  return dnn().cudnnGetErrorString.unchecked(status);
}

cudnnDataType_t dataTypeOf(fb::DType dtype) {
  switch (dtype) {
  case fb::DType::F16:
    return CUDNN_DATA_HALF;
  case fb::DType::BF16:
    return CUDNN_DATA_BFLOAT16;
  case fb::DType::F32:
    return CUDNN_DATA_FLOAT;
  case fb::DType::F64:
    return CUDNN_DATA_DOUBLE;
  default:
    throw InputError("cuDNN takes no tensors of {}", nameOf(toDType(dtype)));
  }
}

} // namespace dtc::cuda
