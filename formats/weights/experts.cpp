#include "formats/weights/experts.h"

#include <fmt/format.h>
#include <utility>

namespace dtc::weights {
namespace {

using Names = std::vector<std::string>;

constexpr std::string_view kExperts = "experts.";

/// The ways in which one expert's part of a stacked tensor is published. Several names are joined.
std::vector<Names> spellingsOf(const std::string &leaf) {
  std::vector<Names> spellings = {{leaf}, {leaf + ".weight"}};
  if (leaf == "gate_up_proj")
    spellings.insert(spellings.end(), {Names{"gate_proj.weight", "up_proj.weight"},
                                       Names{"w1.weight", "w3.weight"}});
  if (leaf == "down_proj")
    spellings.push_back({"w2.weight"});
  return spellings;
}

/// Mixtral and its kin are published with an earlier name for the block that holds the experts.
void renameBlocks(FileTensors &tensors, const Shapes &model) {
  constexpr std::string_view kPublished = "block_sparse_moe.";
  std::vector<std::pair<std::string, std::string>> renames;
  for (const auto &entry : tensors) {
    const size_t at = entry.first.find(kPublished);
    if (at == std::string::npos)
      continue;
    const std::string block = entry.first.substr(0, at) + "mlp.";
    if (model.contains(block + "experts.down_proj"))
      renames.emplace_back(entry.first, block + entry.first.substr(at + kPublished.size()));
  }
  for (const auto &[from, to] : renames)
    if (tensors.try_emplace(to, tensors.at(from)).second)
      tensors.erase(from);
}

/// The file's tensors in the order of the stack, or none unless they are all there and alike.
Names findParts(const FileTensors &tensors, const std::string &experts, const Names &spelling,
                int64_t count) {
  Names names;
  for (int64_t expert = 0; expert < count; ++expert)
    for (const std::string &leaf : spelling) {
      const auto part =
          tensors.find(names.emplace_back(fmt::format("{}{}.{}", experts, expert, leaf)));
      if (part == tensors.end() || part->second.spec.shape.empty() ||
          part->second.spec != tensors.at(names.front()).spec)
        return {};
    }
  return names;
}

} // namespace

void stackExperts(FileTensors &tensors, const Shapes &model) {
  renameBlocks(tensors, model);
  for (const auto &[name, shape] : model) {
    const size_t at = name.rfind(kExperts);
    if (at == std::string::npos || shape.size() < 2 || tensors.contains(name))
      continue;
    const size_t leafStart = at + kExperts.size();
    for (const Names &spelling : spellingsOf(name.substr(leafStart))) {
      const Names names = findParts(tensors, name.substr(0, leafStart), spelling, shape.front());
      if (names.empty())
        continue;
      std::vector<FileTensor> experts, parts;
      for (const std::string &part : names) {
        parts.push_back(std::move(tensors.extract(part).mapped()));
        if (parts.size() == spelling.size())
          experts.push_back(FileTensor::concat(std::exchange(parts, {}), 0).unsqueezed());
      }
      tensors[name] = FileTensor::concat(experts, 0);
      break;
    }
  }
}

} // namespace dtc::weights
