#include "runtime/executor/tensors.h"

#include "support/convert.h"

#include <fmt/core.h>

namespace dtc {
namespace {

void copyShared(DType dtype, const Shard &from, const std::byte *source, const Shard &to,
                std::byte *target) {
  const int64_t bytes = bytesOf(dtype);
  forEachSharedStretch(from, from.strides(), to, [&](const Stretch &stretch) {
    convertElements(dtype, source + stretch.source * bytes, dtype, target + stretch.target * bytes,
                    stretch.count, stretch.sourceStride, stretch.targetStride);
  });
}

/// Null unless the tensor is that of an offloaded state.
const fb::StateT *offloadedStateOf(const Executor &executor, const fb::TensorT &tensor) {
  for (const auto &state : executor.plan().state)
    if (state->offloaded && state->tensor.get() == &tensor)
      return state.get();
  return nullptr;
}

Shard ownShardOf(const Executor &executor, const fb::TensorT &tensor) {
  return Shard::of(tensor, executor.mesh(), executor.ranks().rank());
}

std::vector<std::byte> readPadded(const Executor &executor, const fb::TensorT &tensor) {
  std::vector<std::byte> local(spanOf(tensor, executor.mesh()).bytes());
  if (const fb::StateT *state = offloadedStateOf(executor, tensor))
    readState(executor, *state, 0, local);
  else
    executor.device().read(tensor.offset, local);
  return local;
}

/// This rank's elements of a tensor without their padding, as Shard::compact lays them out.
std::vector<std::byte> readCompact(const Executor &executor, const fb::TensorT &tensor) {
  std::vector<std::byte> local = readPadded(executor, tensor);
  const Shard padded = ownShardOf(executor, tensor), compact = padded.compact();
  if (compact.shape == padded.shape)
    return local;
  std::vector<std::byte> part(compact.elements() * bytesOf(toDType(tensor.dtype)));
  copyShared(toDType(tensor.dtype), padded, local.data(), compact, part.data());
  return part;
}

} // namespace

void readState(const Executor &executor, const fb::StateT &state, int64_t offset,
               std::span<std::byte> data) {
  if (state.offloaded)
    executor.device().readOffloaded(state.tensor->offset + offset, data);
  else
    executor.device().read(state.tensor->offset + offset, data);
}

void writeState(Executor &executor, const fb::StateT &state, int64_t offset,
                std::span<const std::byte> data) {
  if (state.offloaded)
    executor.device().writeOffloaded(state.tensor->offset + offset, data);
  else
    executor.device().write(state.tensor->offset + offset, data);
}

void writeWhole(Executor &executor, const fb::TensorT &tensor, std::span<const std::byte> whole) {
  if (std::ssize(whole) != specOf(tensor).bytes())
    throw std::invalid_argument(
        fmt::format("'{}' is {}, not {} bytes", tensor.name, specOf(tensor).str(), whole.size()));
  // Padding keeps what it held, poison included.
  std::vector<std::byte> local = readPadded(executor, tensor);
  copyShared(toDType(tensor.dtype), Shard::whole(tensor.shape), whole.data(),
             ownShardOf(executor, tensor), local.data());
  if (const fb::StateT *state = offloadedStateOf(executor, tensor))
    writeState(executor, *state, 0, local);
  else
    executor.device().write(tensor.offset, local);
}

std::vector<std::byte> readWhole(const Executor &executor, const fb::TensorT &tensor) {
  std::vector<std::byte> own = readCompact(executor, tensor);
  if (tensor.splits.empty())
    return own;
  const Mesh &mesh = executor.mesh();
  const std::vector<std::string> parts =
      executor.ranks().gather({reinterpret_cast<const char *>(own.data()), own.size()});
  std::vector<std::byte> whole(specOf(tensor).bytes());
  for (int rank = 0; rank < executor.ranks().size(); ++rank)
    if (holdsFirstCopy(tensor, mesh, rank))
      copyShared(toDType(tensor.dtype), Shard::of(tensor, mesh, rank).compact(),
                 reinterpret_cast<const std::byte *>(parts[rank].data()),
                 Shard::whole(tensor.shape), whole.data());
  return whole;
}

void writeValues(Executor &executor, const fb::TensorT &tensor, std::span<const double> values) {
  std::vector<std::byte> whole(values.size() * bytesOf(toDType(tensor.dtype)));
  convertElements(DType::F64, values.data(), toDType(tensor.dtype), whole.data(),
                  std::ssize(values));
  writeWhole(executor, tensor, whole);
}

std::vector<double> readValues(const Executor &executor, const fb::TensorT &tensor) {
  std::vector<double> values(specOf(tensor).elements());
  convertElements(toDType(tensor.dtype), readWhole(executor, tensor).data(), DType::F64,
                  values.data(), std::ssize(values));
  return values;
}

} // namespace dtc
