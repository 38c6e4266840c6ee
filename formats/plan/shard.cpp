#include "formats/plan/shard.h"

#include <algorithm>
#include <span>
#include <utility>

namespace dtc {
namespace {

void append(std::vector<IndexRun> &runs, const IndexRun &run) {
  if (!runs.empty() && runs.back().local + runs.back().length == run.local &&
      runs.back().whole + runs.back().length == run.whole)
    runs.back().length += run.length;
  else
    runs.push_back(run);
}

/// Where two ascending lists of runs cover the same whole positions: runs whose `local` is the
/// position in `first`, and whose `whole` is the position in `second`.
std::vector<IndexRun> overlap(const std::vector<IndexRun> &first,
                              const std::vector<IndexRun> &second) {
  std::vector<IndexRun> shared;
  for (auto a = first.begin(), b = second.begin(); a != first.end() && b != second.end();) {
    const int64_t begin = std::max(a->whole, b->whole);
    const int64_t end = std::min(a->whole + a->length, b->whole + b->length);
    if (begin < end)
      append(shared, {a->local + begin - a->whole, b->local + begin - b->whole, end - begin});
    ++(end == a->whole + a->length ? a : b);
  }
  return shared;
}

void applySplit(const fb::SplitT &split, int64_t ranks, int64_t coordinate, int64_t &length,
                std::vector<IndexRun> &runs) {
  const int64_t share = (split.size - 1) / ranks + 1;
  const int64_t first = coordinate * share;
  const int64_t real = std::clamp<int64_t>(split.size - first, 0, share);
  const int64_t periods = length / (split.size * split.stride);
  // Both lists are keyed by the positions before this split, so their overlap composes them.
  std::vector<IndexRun> kept;
  for (int64_t period = 0; period < periods && real > 0; ++period)
    append(kept, {period * share * split.stride, (period * split.size + first) * split.stride,
                  real * split.stride});
  for (IndexRun &run : runs)
    std::swap(run.local, run.whole);
  runs = overlap(kept, runs);
  length = periods * share * split.stride;
}

/// One dimension of a copy. In its runs, `local` is the source's position and `whole` the target's.
struct Loop {
  std::vector<IndexRun> runs;
  int64_t sourceStride;
  int64_t targetStride;
};

void walk(std::span<const Loop> loops, int64_t source, int64_t target,
          const std::function<void(const Stretch &)> &visit) {
  const Loop &loop = loops.front();
  for (const IndexRun &run : loop.runs) {
    const int64_t from = source + run.local * loop.sourceStride;
    const int64_t to = target + run.whole * loop.targetStride;
    if (loops.size() == 1)
      visit({from, to, run.length, loop.sourceStride, loop.targetStride});
    else
      for (int64_t i = 0; i < run.length; ++i)
        walk(loops.subspan(1), from + i * loop.sourceStride, to + i * loop.targetStride, visit);
  }
}

} // namespace

Mesh Mesh::of(const fb::PlanT &plan) {
  Mesh mesh;
  for (const auto &axis : plan.mesh)
    mesh.sizes.push_back(axis->size);
  return mesh;
}

bool Mesh::isValid() const {
  const TensorSpec grid{.shape = sizes};
  return grid.isValid() && grid.elements() > 0 && std::in_range<int>(grid.elements());
}

int Mesh::ranks() const { return static_cast<int>(TensorSpec{.shape = sizes}.elements()); }

int64_t Mesh::coordinate(int rank, int axis) const {
  int64_t rest = rank;
  for (int64_t later = std::ssize(sizes) - 1; later > axis; --later)
    rest /= sizes[later];
  return rest % sizes[axis];
}

int Mesh::firstAlong(int rank, int axis) const {
  int64_t distance = coordinate(rank, axis);
  for (int later = axis + 1; later < std::ssize(sizes); ++later)
    distance *= sizes[later];
  return rank - static_cast<int>(distance);
}

Shard Shard::of(const fb::TensorT &tensor, const Mesh &mesh, int rank) {
  Shard shard = whole(tensor.shape);
  if (!tensor.owners.empty() && std::ranges::count(tensor.owners, rank) == 0)
    shard.runs.assign(shard.runs.size(), {});
  for (const auto &split : tensor.splits)
    applySplit(*split, mesh.sizes[split->axis], mesh.coordinate(rank, split->axis),
               shard.shape[split->dim], shard.runs[split->dim]);
  return shard;
}

Shard Shard::box(const std::vector<int64_t> &start, const std::vector<int64_t> &shape) {
  Shard shard{shape, std::vector<std::vector<IndexRun>>(shape.size())};
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (shape[dim] > 0)
      shard.runs[dim].push_back({0, start[dim], shape[dim]});
  return shard;
}

Shard Shard::whole(const std::vector<int64_t> &shape) {
  return box(std::vector<int64_t>(shape.size()), shape);
}

Shard Shard::compact() const {
  Shard dense = *this;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    dense.shape[dim] = 0;
    for (IndexRun &run : dense.runs[dim]) {
      run.local = dense.shape[dim];
      dense.shape[dim] += run.length;
    }
  }
  return dense;
}

int64_t Shard::elements() const { return TensorSpec{.shape = shape}.elements(); }

std::vector<int64_t> Shard::strides() const {
  std::vector<int64_t> strides(shape.size(), 1);
  for (int64_t dim = std::ssize(shape) - 2; dim >= 0; --dim)
    strides[dim] = strides[dim + 1] * shape[dim + 1];
  return strides;
}

bool intersect(const Shard &a, const Shard &b) {
  return std::ranges::equal(a.runs, b.runs, [](const auto &first, const auto &second) {
    return !overlap(first, second).empty();
  });
}

bool hasValidLayout(const fb::TensorT &tensor, const Mesh &mesh) {
  if (tensor.dtype > fb::DType::MAX || !specOf(tensor).isValid())
    return false;
  for (int owner : tensor.owners)
    if (owner < 0 || owner >= mesh.ranks() || tensor.shape.empty() || !tensor.splits.empty())
      return false;
  std::vector<int64_t> shape = tensor.shape;
  std::vector<bool> used(mesh.sizes.size());
  for (const auto &split : tensor.splits) {
    if (split->axis < 0 || split->axis >= std::ssize(used) || used[split->axis] || split->dim < 0 ||
        split->dim >= std::ssize(shape) || split->size <= 0 || split->stride <= 0)
      return false;
    used[split->axis] = true;
    int64_t &length = shape[split->dim];
    int64_t period = 0;
    if (__builtin_mul_overflow(split->size, split->stride, &period) || length % period != 0)
      return false;
    length = length / split->size * ((split->size - 1) / mesh.sizes[split->axis] + 1);
  }
  return true;
}

fb::Span spanOf(const fb::TensorT &tensor, const Mesh &mesh) {
  return {tensor.offset, Shard::of(tensor, mesh, 0).elements() * bytesOf(toDType(tensor.dtype))};
}

bool holdsFirstCopy(const fb::TensorT &tensor, const Mesh &mesh, int rank) {
  if (!tensor.owners.empty())
    return rank == std::ranges::min(tensor.owners);
  for (int axis = 0; axis < std::ssize(mesh.sizes); ++axis)
    if (mesh.coordinate(rank, axis) != 0 &&
        std::ranges::none_of(tensor.splits, [&](const auto &split) { return split->axis == axis; }))
      return false;
  return true;
}

void forEachSharedStretch(const Shard &source, const std::vector<int64_t> &sourceStrides,
                          const Shard &target, const std::function<void(const Stretch &)> &visit) {
  const std::vector<int64_t> targetStrides = target.strides();
  std::vector<Loop> loops;
  for (size_t dim = 0; dim < source.runs.size(); ++dim) {
    loops.push_back(
        {overlap(source.runs[dim], target.runs[dim]), sourceStrides[dim], targetStrides[dim]});
    if (loops.back().runs.empty())
      return;
  }
  std::ranges::sort(loops, std::greater<>(), &Loop::sourceStride);

  // Grow the innermost loop for as long as the next one continues it evenly on both sides.
  int64_t sourceStart = 0, targetStart = 0;
  Loop inner{{{0, 0, 1}}, 1, 1};
  for (; !loops.empty() && inner.runs.size() == 1; loops.pop_back()) {
    const IndexRun run = inner.runs.front();
    Loop &outer = loops.back();
    const bool outerIsOneStep = outer.runs.size() == 1 && outer.runs.front().length == 1;
    if (outerIsOneStep) {
      sourceStart += outer.runs.front().local * outer.sourceStride;
      targetStart += outer.runs.front().whole * outer.targetStride;
      continue;
    }
    if (run.length > 1 && (outer.sourceStride != run.length * inner.sourceStride ||
                           outer.targetStride != run.length * inner.targetStride))
      break;
    sourceStart += run.local * inner.sourceStride;
    targetStart += run.whole * inner.targetStride;
    for (IndexRun &step : outer.runs)
      step = {step.local * run.length, step.whole * run.length, step.length * run.length};
    inner = {std::move(outer.runs), outer.sourceStride / run.length,
             outer.targetStride / run.length};
  }
  loops.push_back(std::move(inner));
  walk(loops, sourceStart, targetStart, visit);
}

} // namespace dtc
