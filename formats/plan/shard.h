// Which elements of a whole tensor a rank keeps, and where it keeps them.
#pragma once

#include "formats/plan/element_types.h"

#include <functional>

namespace dtc {

/// The whole tensor's type and shape.
inline TensorSpec specOf(const fb::TensorT &tensor) {
  return {toDType(tensor.dtype), tensor.shape};
}

/// The sizes of the mesh's axes. Ranks number it in row-major order.
struct Mesh {
  std::vector<int64_t> sizes;

  static Mesh of(const fb::PlanT &plan);
  bool isValid() const;
  int ranks() const;
  int64_t coordinate(int rank, int axis) const;
  /// The lowest of the ranks that differ from `rank` only along `axis`.
  int firstAlong(int rank, int axis) const;
};

/// Along one dimension, `length` positions from `local` hold the whole tensor's from `whole`.
struct IndexRun {
  int64_t local = 0;
  int64_t whole = 0;
  int64_t length = 0;
  bool operator==(const IndexRun &) const = default;
};

/// A part of a tensor. Each choice of one run in every dimension is a box of real elements; the
/// rest of the local array is padding.
struct Shard {
  /// Of the local array, padding included.
  std::vector<int64_t> shape;
  /// For each dimension, in ascending order.
  std::vector<std::vector<IndexRun>> runs;

  static Shard of(const fb::TensorT &tensor, const Mesh &mesh, int rank);
  static Shard box(const std::vector<int64_t> &start, const std::vector<int64_t> &shape);
  static Shard whole(const std::vector<int64_t> &shape);

  /// The same elements without padding.
  Shard compact() const;
  /// Of the local array, padding included.
  int64_t elements() const;
  /// Of the local array, which is row-major.
  std::vector<int64_t> strides() const;
};

/// Whether two parts of a tensor share an element.
bool intersect(const Shard &a, const Shard &b);

/// Whether the tensor's type, shape and splits make sense. The rest of this file assumes so.
bool hasValidLayout(const fb::TensorT &tensor, const Mesh &mesh);

/// The range of the arena that holds the tensor, which is the same on every rank.
fb::Span spanOf(const fb::TensorT &tensor, const Mesh &mesh);

/// Whether `rank` is the lowest of the ranks that keep the same part of the tensor.
bool holdsFirstCopy(const fb::TensorT &tensor, const Mesh &mesh, int rank);

/// `count` evenly spaced elements that two local arrays share. All members count elements.
struct Stretch {
  int64_t source = 0;
  int64_t target = 0;
  int64_t count = 0;
  int64_t sourceStride = 1;
  int64_t targetStride = 1;
};

/// Visits each element that two parts of a tensor share once, in long stretches and in the order
/// of the source's storage. The source is laid out by `sourceStrides`; the target is row-major.
void forEachSharedStretch(const Shard &source, const std::vector<int64_t> &sourceStrides,
                          const Shard &target, const std::function<void(const Stretch &)> &visit);

} // namespace dtc
