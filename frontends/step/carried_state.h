#pragma once

#include "formats/recipe/recipe.h"
#include "frontends/step/model.h"

namespace dtc {

/// What the model carries by row, in one program. Training and evaluation each keep their own, and
/// start from the first values in the first batch of an epoch or an evaluation.
class CarriedState {
public:
  /// Declares the state for the program that `b` builds. Throws if the data does not suit it.
  CarriedState(const Recipe::Train &train, const Recipe::Data &data, Model &model,
               graph::Builder &b);

  /// Adds the values that the last batch left.
  void read(std::map<std::string, mlir::Value> &inputs);
  /// Takes the values for the next batch out of `outputs`.
  void write(Model::Outputs &outputs);

private:
  std::string stateName(llvm::StringRef name) const;
  graph::Dims wholeShape(graph::Tensor row) const;

  graph::Builder &b;
  graph::ProgramOp program;
  bool trains;
  bool mayOverflow;
  /// More than 1 if the model is traced on one micro-batch.
  int64_t microBatches;
  Model::Outputs firstValues;
};

} // namespace dtc
