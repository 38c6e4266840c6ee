#include "runtime/checkpoint/manifest.h"

#include "support/error.h"
#include "support/file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>
#include <span>

namespace dtc {
namespace {

using nlohmann::json;

// In the order of fb::Role. Constants are never saved.
constexpr std::array<std::string_view, 3> kRoles = {"parameter", "buffer", "optimizer"};

constexpr std::array<std::pair<const char *, int64_t Position::*>, 5> kCounters = {
    {{"step", &Position::step},
     {"total_steps", &Position::totalSteps},
     {"seed", &Position::seed},
     {"batch_size", &Position::batchSize},
     {"examples", &Position::examples}}};

/// A value of the manifest that knows its place, for messages.
class Node {
public:
  Node(const json &value, const std::string &path, std::string place)
      : value_(value), path_(path), place_(std::move(place)) {}

  void require(bool holds, std::string_view cause) const {
    if (!holds)
      throw InputError("{}: {}: the manifest is damaged: {}", path_,
                       place_.empty() ? "top level" : place_, cause);
  }

  Node operator[](const std::string &key) const {
    require(value_.contains(key), fmt::format("'{}' is missing", key));
    return {value_[key], path_, place_.empty() ? key : place_ + "/" + key};
  }
  std::vector<std::string> keys() const {
    require(value_.is_object(), "expected an object");
    std::vector<std::string> keys;
    for (const auto &entry : value_.get_ref<const json::object_t &>())
      keys.push_back(entry.first);
    return keys;
  }
  std::vector<Node> items() const {
    require(value_.is_array(), "expected a list");
    std::vector<Node> items;
    for (const json &item : value_)
      items.emplace_back(item, path_, fmt::format("{}/{}", place_, items.size()));
    return items;
  }
  int64_t count() const {
    require(value_.is_number_unsigned() && value_.get<int64_t>() >= 0, "expected a count");
    return value_.get<int64_t>();
  }
  bool flag() const {
    require(value_.is_boolean(), "expected true or false");
    return value_.get<bool>();
  }
  std::string text() const {
    require(value_.is_string(), "expected a string");
    return value_.get<std::string>();
  }

private:
  const json &value_;
  const std::string &path_;
  std::string place_;
};

/// For each dimension, a list of [start, length] in ascending order.
json rangesOf(const Shard &shard) {
  json dimensions = json::array();
  for (const std::vector<Run> &runs : shard.runs) {
    json &ranges = dimensions.emplace_back(json::array());
    for (const Run &run : runs)
      ranges.push_back({run.whole, run.length});
  }
  return dimensions;
}

Shard readRanges(const Node &node, const std::vector<int64_t> &shape) {
  const std::vector<Node> dimensions = node.items();
  node.require(dimensions.size() == shape.size(), "expected ranges for each dimension");
  Shard shard{shape, std::vector<std::vector<Run>>(shape.size())};
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    int64_t end = 0;
    for (const Node &range : dimensions[dim].items()) {
      const std::vector<Node> pair = range.items();
      range.require(pair.size() == 2, "expected a start and a length");
      const int64_t start = pair[0].count(), length = pair[1].count();
      range.require(start >= end && length > 0 && length <= shape[dim] - start,
                    "the range is out of order or outside the tensor");
      shard.runs[dim].push_back({0, start, length});
      end = start + length;
    }
  }
  return shard.compact();
}

Manifest::Tensor readTensor(const Node &node, const Manifest &manifest) {
  Manifest::Tensor tensor;
  const std::optional<DType> dtype = parseDType(node["dtype"].text());
  node["dtype"].require(dtype.has_value(), "the type is unknown");
  tensor.spec.dtype = dtype.value_or(DType::F32);
  for (const Node &size : node["shape"].items())
    tensor.spec.shape.push_back(size.count());
  node["shape"].require(tensor.spec.isValid(), "the shape is too large");
  const auto *role = std::ranges::find(kRoles, node["role"].text());
  node["role"].require(role != kRoles.end(), "the role is unknown");
  tensor.role = static_cast<fb::Role>(role - kRoles.begin());
  tensor.trainable = node["trainable"].flag();
  for (const Node &alias : node["aliases"].items())
    tensor.aliases.push_back(alias.text());

  int64_t missing = tensor.spec.elements();
  for (const Node &entry : node["parts"].items()) {
    const Manifest::Part &part = tensor.parts.emplace_back(
        Manifest::Part{entry["file"].text(), readRanges(entry["ranges"], tensor.spec.shape)});
    entry["file"].require(manifest.files.contains(part.file), "'files' does not list it");
    for (const Manifest::Part &earlier : std::span(tensor.parts).first(tensor.parts.size() - 1))
      entry.require(!intersect(earlier.shard, part.shard), "the parts overlap");
    missing -= part.shard.elements();
  }
  node["parts"].require(missing == 0, "the parts do not cover the tensor");
  return tensor;
}

Manifest::File readFile(const Node &node) {
  Manifest::File file{.bytes = node["bytes"].count()};
  const std::string digits = node["xxh3"].text();
  const char *end = digits.data() + digits.size();
  node["xxh3"].require(std::from_chars(digits.data(), end, file.checksum, 16).ptr == end,
                       "expected hexadecimal digits");
  return file;
}

json parseFile(const std::string &path) {
  try {
    return json::parse(readTextFile(path));
  } catch (const json::parse_error &error) {
    throw InputError("{}: byte {}: the manifest is damaged: it is not valid JSON", path,
                     error.byte - 1);
  } catch (const json::exception &) {
    throw InputError("{}: the manifest is damaged: a number is out of range", path);
  }
}

} // namespace

Manifest Manifest::read(const std::string &checkpoint) {
  const std::string path = pathIn(checkpoint);
  const json document = parseFile(path);
  const Node root(document, path, "");
  if (const int64_t version = root["format_version"].count(); version > kCheckpointFormatVersion)
    throw InputError("{}: format_version: the checkpoint has format version {}, newer than this "
                     "runtime's {}; update dtc",
                     path, version, kCheckpointFormatVersion);

  Manifest manifest;
  for (const auto &[key, member] : kCounters)
    manifest.position.*member = root[key].count();
  manifest.position.shuffle = root["shuffle"].flag();
  manifest.recipe = root["recipe"].text();
  for (const std::string &name : root["files"].keys()) {
    root["files"][name].require(name.find('/') == std::string::npos, "expected a bare file name");
    manifest.files[name] = readFile(root["files"][name]);
  }
  for (const std::string &name : root["tensors"].keys())
    manifest.tensors[name] = readTensor(root["tensors"][name], manifest);
  return manifest;
}

void Manifest::write(const std::string &checkpoint) const {
  json root = {{"format_version", kCheckpointFormatVersion},
               {"shuffle", position.shuffle},
               {"recipe", recipe},
               {"files", json::object()},
               {"tensors", json::object()}};
  for (const auto &[key, member] : kCounters)
    root[key] = position.*member;
  for (const auto &[name, file] : files)
    root["files"][name] = {{"bytes", file.bytes}, {"xxh3", fmt::format("{:016x}", file.checksum)}};
  for (const auto &[name, tensor] : tensors) {
    json parts = json::array();
    for (const Part &part : tensor.parts)
      parts.push_back({{"file", part.file}, {"ranges", rangesOf(part.shard)}});
    root["tensors"][name] = {{"dtype", nameOf(tensor.spec.dtype)},
                             {"shape", tensor.spec.shape},
                             {"role", kRoles.at(static_cast<size_t>(tensor.role))},
                             {"trainable", tensor.trainable},
                             {"aliases", tensor.aliases},
                             {"parts", std::move(parts)}};
  }
  writeFileAtomically(pathIn(checkpoint),
                      root.dump(-1, ' ', false, json::error_handler_t::replace) + "\n");
}

} // namespace dtc
