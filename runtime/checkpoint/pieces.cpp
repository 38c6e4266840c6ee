#include "runtime/checkpoint/pieces.h"

#include "runtime/checkpoint/stored_part.h"
#include "support/error.h"

namespace dtc {

void loadPieces(Executor &executor, PiecesOf which) {
  PartReader reader;
  for (const auto &state : executor.plan().state) {
    if (state->pieces.empty() ||
        (which == PiecesOf::Constants && state->role != fb::Role::Constant))
      continue;
    std::vector<StoredPart> parts;
    for (const auto &piece : state->pieces) {
      if (const int64_t bytes = InputFile(piece->path).size(); bytes != piece->file_bytes)
        throw InputError("{}: tensor '{}': the file has {} bytes, but had {} when the plan was "
                         "compiled; restore it or compile again",
                         piece->path, state->tensor->name, bytes, piece->file_bytes);
      parts.push_back({piece->path, piece->file_offset, toDType(piece->dtype),
                       Shard::box(piece->start, piece->shape), piece->strides});
    }
    reader.load(parts, *state->tensor, executor);
  }
}

} // namespace dtc
