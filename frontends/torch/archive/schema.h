// Reads the JSON files of an archive. Unknown keys are ignored, since PyTorch keeps adding some.
#pragma once

#include "frontends/torch/archive/program.h"

namespace dtc::torch {

/// A tensor of the module, as the config of weights or of constants lists it.
struct TensorRecord {
  std::string name;
  /// The entry that holds its storage, in the config's folder.
  std::string file;
  TensorMeta meta;
};

// Errors are InputErrors that begin with `place`.

Program parseProgram(std::string_view text, const std::string &place);
/// Refuses pickled tensors.
std::vector<TensorRecord> parseTensorRecords(std::string_view text, const std::string &place);
/// The groups of tied names that the Python package dtc_torch records.
std::vector<std::vector<std::string>> parseTies(std::string_view text, const std::string &place);

} // namespace dtc::torch
