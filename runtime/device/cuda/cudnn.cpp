#include "runtime/device/cuda/cudnn.h"

namespace dtc::cuda {

const Cudnn &dnn() {
  static const Cudnn kLibrary;
  return kLibrary;
}

std::string Cudnn::explain(cudnnStatus_t status) {
  return dnn().cudnnGetErrorString.unchecked(status);
}

} // namespace dtc::cuda
