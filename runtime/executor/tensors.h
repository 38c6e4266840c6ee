// Moves tensors between the host and the parts of them that the ranks keep.
#pragma once

#include "runtime/executor/executor.h"

namespace dtc {

/// Some of the bytes that this rank keeps of a state, padding included, wherever they live.
/// `offset` counts from the first of them.
void readState(const Executor &executor, const fb::StateT &state, int64_t offset,
               std::span<std::byte> data);
void writeState(Executor &executor, const fb::StateT &state, int64_t offset,
                std::span<const std::byte> data);

/// Stores this rank's part of an input or of state, given all of the tensor in row-major order.
void writeWhole(Executor &executor, const fb::TensorT &tensor, std::span<const std::byte> whole);
/// Gathers all of a tensor in row-major order. If it is split, every rank must call this.
std::vector<std::byte> readWhole(const Executor &executor, const fb::TensorT &tensor);

/// The same two, converting each element.
void writeValues(Executor &executor, const fb::TensorT &tensor, std::span<const double> values);
std::vector<double> readValues(const Executor &executor, const fb::TensorT &tensor);

} // namespace dtc
