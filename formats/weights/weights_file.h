// The forms in which weights are published.
#pragma once

#include "formats/weights/file_tensor.h"

namespace dtc::weights {

/// Lists the tensors of a safetensors file, of the shards that a .json index names, or of a folder
/// that holds either. Reads only headers, and leaves out tensors without elements.
FileTensors readWeightsFile(const std::string &path);

} // namespace dtc::weights
