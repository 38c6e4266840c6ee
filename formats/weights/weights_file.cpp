#include "formats/weights/weights_file.h"

#include "formats/recipe/recipe.h"
#include "support/error.h"

#include <algorithm>
#include <filesystem>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace dtc::weights {
namespace {

namespace fs = std::filesystem;

bool isPickle(const fs::path &path) {
  constexpr std::array kExtensions = {".bin", ".ckpt", ".pkl", ".pt", ".pth"};
  return std::ranges::any_of(kExtensions,
                             [&](const char *end) { return hasExtension(path.string(), end); });
}

FileTensors readSafetensors(const fs::path &path) {
  const InputFile file(path);
  FileTensors tensors;
  try {
    for (const auto &[name, tensor] : readSafetensorsHeader(file))
      tensors[name] = FileTensor::stored(file, name, tensor);
  } catch (const InputError &) {
    if (!isPickle(path))
      throw;
    throw InputError("{}: not a safetensors file, and dtc never loads a pickle; convert a state "
                     "dict with `dtc-torch convert`",
                     file.path());
  }
  return tensors;
}

/// The names that the index puts in each shard.
std::map<std::string, std::vector<std::string>> readIndex(const std::string &path) {
  nlohmann::json index;
  try {
    index = nlohmann::json::parse(readTextFile(path));
  } catch (const nlohmann::json::exception &error) {
    const std::string_view cause = error.what();
    throw InputError("{}: not valid JSON:{}", path, cause.substr(cause.find(']') + 1));
  }
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object())
    throw InputError("{}: not an index of shards, which has an object 'weight_map'", path);
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto &entry : map->items()) {
    if (!entry.value().is_string())
      throw InputError("{}: weight_map: '{}': expected the name of a file", path, entry.key());
    shards[entry.value().get<std::string>()].push_back(entry.key());
  }
  return shards;
}

FileTensors readShards(const fs::path &index) {
  FileTensors tensors;
  for (const auto &[shard, names] : readIndex(index)) {
    FileTensors held = readSafetensors(index.parent_path() / shard);
    for (const std::string &name : names) {
      if (!held.contains(name))
        throw InputError("{}: weight_map: '{}': {} has no such tensor", index.string(), name,
                         shard);
      tensors.insert(held.extract(name));
    }
  }
  return tensors;
}

fs::path findIn(const fs::path &folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (const std::string name = entry->path().filename(); !name.starts_with('.'))
      files.push_back(name);
  if (error)
    throw InputError("{}: cannot read the folder: {}", folder.string(), error.message());
  std::ranges::sort(files);

  for (const char *usual : {"model.safetensors", "model.safetensors.index.json"})
    if (std::ranges::count(files, usual) > 0)
      return folder / usual;
  for (const char *suffix : {".safetensors.index.json", ".safetensors"}) {
    std::vector<std::string> found = files;
    std::erase_if(found, [&](const std::string &name) { return !name.ends_with(suffix); });
    if (found.size() == 1)
      return folder / found.front();
    if (!found.empty())
      throw InputError("{}: the folder holds {}; name one of them, or the index of the shards",
                       folder.string(), fmt::join(found, ", "));
  }
  const auto pickle = std::ranges::find_if(files, isPickle);
  throw InputError(
      "{}: the folder holds no .safetensors file{}", folder.string(),
      pickle == files.end() ? "" : fmt::format("; convert {} with `dtc-torch convert`", *pickle));
}

} // namespace

FileTensors readWeightsFile(const std::string &path) {
  std::error_code ignored;
  const fs::path file = fs::is_directory(path, ignored) ? findIn(path) : fs::path(path);
  FileTensors tensors =
      hasExtension(file.string(), ".json") ? readShards(file) : readSafetensors(file);
  std::erase_if(tensors, [](const auto &entry) { return entry.second.spec.elements() == 0; });
  return tensors;
}

} // namespace dtc::weights
