// The readers behind openDataset, one for each `data.format`.
#pragma once

#include "runtime/data/dataset.h"

namespace dtc {

/// A .safetensors or .npz file. Each array is a field, and its rows are the examples.
std::unique_ptr<Dataset> openArrays(const std::string &path);

/// A file of images in MNIST's format, and the file of labels beside it.
std::unique_ptr<Dataset> openIdx(const std::string &path);

} // namespace dtc
