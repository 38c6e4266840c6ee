// `dtc weights`: a model's tensors from a checkpoint, whole and under the model's own names.
#pragma once

#include "formats/weights/stored_part.h"

#include <functional>
#include <map>

namespace dtc {

struct ExportOptions {
  /// See findCheckpoint.
  std::string source;
  /// The safetensors file to write.
  std::string output;
  /// The type of all floating-point tensors; the others keep theirs.
  std::string dtype = "f32";
  /// Leaves out frozen parameters and buffers.
  bool trainableOnly = false;
  /// Where the files with the frozen weights are, if they have moved.
  std::string frozenFolder;
  /// Lists the tensors that a file holds, by name. If the file of a frozen weight has been written
  /// again, the weight is looked for among those.
  std::function<std::map<std::string, StoredPart>(const std::string &file)> listTensors;
};

/// Writes a tied tensor once under each of its names.
void exportWeights(const ExportOptions &options);

} // namespace dtc
