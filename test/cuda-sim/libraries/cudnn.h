// What the parts of the stand-in for cuDNN share.
#pragma once

#include "test/cuda-sim/device/handles.h"
#include "test/cuda-sim/device/stream.h"
#include "test/cuda-sim/libraries/elements.h"

#include <cudnn.h>

namespace cudasim::dnn {

constexpr auto kBad = CUDNN_STATUS_BAD_PARAM, kUnsupported = CUDNN_STATUS_NOT_SUPPORTED;

struct Library {
  cudaStream_t stream = nullptr;
};

using Libraries = Handles<cudnnHandle_t, Library, kBad>;

template <typename Body>
cudnnStatus_t call(const char *name, Body body) {
  return enter(name, CUDNN_STATUS_EXECUTION_FAILED, body);
}

inline Element elementOf(cudnnDataType_t type) {
  switch (type) {
  case CUDNN_DATA_HALF:
    return Element::F16;
  case CUDNN_DATA_BFLOAT16:
    return Element::BF16;
  case CUDNN_DATA_FLOAT:
    return Element::F32;
  case CUDNN_DATA_DOUBLE:
    return Element::F64;
  default:
    refuse(kUnsupported, "data type {} is not simulated", +type);
  }
}

} // namespace cudasim::dnn
