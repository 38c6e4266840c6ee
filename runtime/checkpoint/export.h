// `dtc weights`: a model's tensors from a checkpoint, whole and under the model's own names.
#pragma once

#include <string>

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
};

/// Writes a tied tensor once under each of its names.
void exportWeights(const ExportOptions &options);

} // namespace dtc
