// Everything in which a file of weights differs from a model, told in one message.
#pragma once

#include "support/tensor_spec.h"

namespace dtc::weights {

struct Mismatches {
  struct Tensor {
    std::string name;
    TensorSpec spec;
    /// Only for the file's tensors.
    std::string nameInFile;
  };
  struct Misfit {
    Tensor found;
    TensorSpec expected;
  };

  bool empty() const;
  /// Lines that name the tensors, and then the likely ways out. Each starts with a newline.
  std::string describe() const;

  std::vector<Tensor> missing;
  std::vector<Tensor> unexpected;
  /// Of another shape, or integers for a float parameter.
  std::vector<Misfit> misfits;
  /// Names of one tensor of the model, for which the file has different values.
  std::vector<std::pair<std::string, std::string>> untied;
  /// Whether the model has no values of its own for a missing tensor.
  bool lacksOwnValues = false;
};

} // namespace dtc::weights
