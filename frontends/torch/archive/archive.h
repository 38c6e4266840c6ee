// A .pt2 file: its program, and where the values of its tensors lie. Nothing is ever unpickled.
#pragma once

#include "frontends/torch/archive/program.h"

namespace dtc::torch {

/// A parameter, a buffer or a constant.
struct StoredTensor {
  TensorSpec spec;
  /// In elements.
  std::vector<int64_t> strides;
  /// Of the first element, in bytes. Empty if the export kept no values, as on the meta device.
  std::optional<int64_t> fileOffset;
  bool requiresGrad = false;
  /// The first name of the tensor that it is tied to, where dtc_torch recorded that.
  std::string tiedTo;

  /// Whether both are the same elements of the file, in the same order.
  bool isSameAs(const StoredTensor &other) const;
};

struct Archive {
  /// Throws an InputError that names the cause and the way out.
  static Archive read(const std::string &path);

  std::string path;
  int64_t fileBytes = 0;
  Program program;
  /// One for each of the program's inputs that is not data, by its name in the module.
  std::map<std::string, StoredTensor> tensors;

  /// Whether dtc_torch wrote the archive, and so has compared it with the model.
  bool isFromHelper = false;
  /// If so, it has the graph of `model.eval()` over the same tensors, or says why it has none.
  std::optional<Program> evaluation;
  std::string obstacleToEvaluation;
};

} // namespace dtc::torch
