// The stand-in for cuDNN's handles and messages.
#include "test/cuda-sim/libraries/cudnn.h"

using namespace cudasim;
using namespace cudasim::dnn;

const char *cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
  case CUDNN_STATUS_SUCCESS:
    return "CUDNN_STATUS_SUCCESS";
  case kBad:
    return "CUDNN_STATUS_BAD_PARAM";
  case kUnsupported:
    return "CUDNN_STATUS_NOT_SUPPORTED";
  default:
    return "CUDNN_STATUS_EXECUTION_FAILED";
  }
}

void cudnnGetLastErrorString(char *message, size_t size) { std::fill_n(message, size, '\0'); }

size_t cudnnGetCudartVersion() { return CUDA_VERSION; }
size_t cudnnGetVersion() { return gpu().settings.cudnnVersion; }

cudnnStatus_t cudnnCreate(cudnnHandle_t *library) {
  return call(__func__, [&] {
    gpu().checkContext();
    checkNoCaptureForbids();
    *library = Libraries::add({});
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t library) {
  return call(__func__, [&] {
    Libraries::remove(library);
    gpu().waitForAll();
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t library, cudaStream_t stream) {
  return call(__func__, [&] {
    Stream::get(stream);
    Libraries::get(library).stream = stream;
  });
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t library, cudaStream_t *stream) {
  return call(__func__, [&] { *stream = Libraries::get(library).stream; });
}
