// A tensor whose values lie in files. Rearranging it changes where they are looked for, and reads
// none of them.
#pragma once

#include "formats/plan/plan_generated.h"
#include "formats/weights/safetensors.h"

namespace dtc::weights {

struct FileTensor {
  static FileTensor stored(const InputFile &file, const std::string &name,
                           const StoredTensor &tensor);
  /// The parts must agree in the other dimensions.
  static FileTensor concat(const std::vector<FileTensor> &parts, size_t dim);

  /// With its last two dimensions swapped, if it has two.
  FileTensor transposed() const;
  /// With a first dimension of size 1.
  FileTensor unsqueezed() const;
  FileTensor slice(size_t dim, int64_t start, int64_t length) const;

  /// Compares all elements, a block at a time. The shapes must be equal.
  bool hasValuesOf(const FileTensor &other) const;

  TensorSpec spec;
  /// Boxes that cover it.
  std::vector<fb::PieceT> pieces;
  /// The file's name for it, or for its first part.
  std::string nameInFile;
};

using FileTensors = std::map<std::string, FileTensor>;

} // namespace dtc::weights
