#include "runtime/checkpoint/manifest.h"

#include "support/checksum.h"
#include "support/versions.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>

namespace dtc {
namespace {

using nlohmann::json;

namespace fs = std::filesystem;

constexpr std::array<std::pair<fb::Role, std::string_view>, 4> kRoles = {
    {{fb::Role::Parameter, "parameter"},
     {fb::Role::Buffer, "buffer"},
     {fb::Role::Optimizer, "optimizer"},
     {fb::Role::Carried, "carried"}}};

constexpr std::array<std::pair<const char *, int64_t Progress::*>, 4> kStepCounts = {
    {{"step", &Progress::step},
     {"inherited_steps", &Progress::inheritedSteps},
     {"total_steps", &Progress::totalSteps},
     {"skipped_in_a_row", &Progress::skippedInARow}}};

constexpr std::array<std::pair<const char *, int64_t DataOrder::*>, 4> kDataCounts = {
    {{"start", &DataOrder::start},
     {"seed", &DataOrder::seed},
     {"batch_size", &DataOrder::batchSize},
     {"examples", &DataOrder::examples}}};

constexpr const char *kChecksumKey = "xxh3";

const auto *findRole(fb::Role role) {
  return std::ranges::find(kRoles, role, [](const auto &entry) { return entry.first; });
}

/// With sorted keys and no spaces, so that reformatting the file leaves its checksum alone.
std::string canonicalText(const json &value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

uint64_t checksumOfRest(json document) {
  document.erase(kChecksumKey);
  const std::string text = canonicalText(document);
  return checksumOf(text.data(), std::ssize(text));
}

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
  bool has(const std::string &key) const { return value_.contains(key); }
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
  std::vector<int64_t> counts() const {
    std::vector<int64_t> counts;
    for (const Node &item : items())
      counts.push_back(item.count());
    return counts;
  }
  double number() const {
    require(value_.is_number(), "expected a number");
    return value_.get<double>();
  }
  bool flag() const {
    require(value_.is_boolean(), "expected true or false");
    return value_.get<bool>();
  }
  std::string text() const {
    require(value_.is_string(), "expected a string");
    return value_.get<std::string>();
  }
  DType dtype() const {
    const std::optional<DType> dtype = parseDType(text());
    require(dtype.has_value(), "the type is unknown");
    return dtype.value_or(DType::F32);
  }
  uint64_t checksum() const {
    const std::string digits = text();
    const char *end = digits.data() + digits.size();
    uint64_t value = 0;
    require(std::from_chars(digits.data(), end, value, 16).ptr == end,
            "expected hexadecimal digits");
    return value;
  }

private:
  const json &value_;
  const std::string &path_;
  std::string place_;
};

/// For each dimension, a list of [start, length] in ascending order.
json rangesOf(const Shard &shard) {
  json dimensions = json::array();
  for (const std::vector<IndexRun> &runs : shard.runs) {
    json &ranges = dimensions.emplace_back(json::array());
    for (const IndexRun &run : runs)
      ranges.push_back({run.whole, run.length});
  }
  return dimensions;
}

Shard readRanges(const Node &node, const std::vector<int64_t> &shape) {
  const std::vector<Node> dimensions = node.items();
  node.require(dimensions.size() == shape.size(), "expected ranges for each dimension");
  Shard shard{shape, std::vector<std::vector<IndexRun>>(shape.size())};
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

/// Reads the "ranges" of each entry of a list, which together must hold each element once.
std::vector<Shard> readCover(const Node &list, const TensorSpec &spec) {
  std::vector<Shard> shards;
  int64_t missing = spec.elements();
  for (const Node &entry : list.items()) {
    Shard shard = readRanges(entry["ranges"], spec.shape);
    for (const Shard &earlier : shards)
      entry.require(!intersect(earlier, shard), "the parts overlap");
    missing -= shard.elements();
    shards.push_back(std::move(shard));
  }
  list.require(missing == 0, "the parts do not cover the tensor");
  return shards;
}

Reference readReference(const Node &node, const TensorSpec &spec, const std::string &checkpoint) {
  Reference reference{spec, node[kChecksumKey].checksum()};
  const std::vector<Shard> shards = readCover(node["parts"], spec);
  for (const Node &entry : node["parts"].items()) {
    StoredPart part{entry["path"].text(), entry["offset"].count(), entry["dtype"].dtype(),
                    shards[reference.parts.size()], entry["strides"].counts()};
    entry["strides"].require(part.strides.size() == spec.shape.size(),
                             "expected one for each dimension");
    // The run and the file may have moved together.
    const fs::path nearby = fs::path(checkpoint) / entry["relative_path"].text();
    if (std::error_code ignored; !fs::exists(part.path, ignored) && fs::exists(nearby, ignored))
      part.path = fs::canonical(nearby, ignored);
    reference.parts.push_back(std::move(part));
  }
  return reference;
}

Manifest::Tensor readTensor(const Node &node, const Manifest &manifest,
                            const std::string &checkpoint) {
  Manifest::Tensor tensor{{node["dtype"].dtype(), node["shape"].counts()}};
  node["shape"].require(tensor.spec.isValid(), "the shape is too large");
  const auto *role = std::ranges::find(kRoles, node["role"].text(),
                                       [](const auto &entry) { return entry.second; });
  node["role"].require(role != kRoles.end(), "the role is unknown");
  tensor.role = role->first;
  tensor.trainable = node["trainable"].flag();
  for (const Node &alias : node["aliases"].items())
    tensor.aliases.push_back(alias.text());
  if (node.has("reference")) {
    tensor.reference = readReference(node["reference"], tensor.spec, checkpoint);
    return tensor;
  }
  const std::vector<Shard> shards = readCover(node["parts"], tensor.spec);
  for (const Node &entry : node["parts"].items()) {
    entry["file"].require(manifest.files.contains(entry["file"].text()),
                          "'files' does not list it");
    tensor.parts.push_back({entry["file"].text(), shards[tensor.parts.size()]});
  }
  return tensor;
}

Progress readProgress(const Node &root) {
  Progress progress;
  for (const auto &[key, member] : kStepCounts)
    progress.*member = root[key].count();
  const Node data = root["data"];
  for (const auto &[key, member] : kDataCounts)
    progress.data.*member = data[key].count();
  progress.data.shuffle = data["shuffle"].flag();
  progress.data.path = data["path"].text();
  progress.isValidated = root["validated"].flag();
  if (root.has("best")) {
    const Node best = root["best"];
    progress.best = {best["metric"].text(), best["mode"].text() == "max", best["step"].count(),
                     best["value"].number()};
  }
  progress.recipe = root["recipe"].text();
  if (!root.has("run"))
    return progress;
  progress.run = root["run"].text();
  const Node fingerprints = root["fingerprints"];
  for (const std::string &key : fingerprints.keys())
    for (const std::string &part : fingerprints[key].keys())
      progress.fingerprints[key][part] = fingerprints[key][part].text();
  return progress;
}

json toJson(const Progress &progress) {
  json root = {{"data", {{"shuffle", progress.data.shuffle}, {"path", progress.data.path}}},
               {"validated", progress.isValidated},
               {"recipe", progress.recipe},
               {"run", progress.run},
               {"fingerprints", progress.fingerprints}};
  for (const auto &[key, member] : kStepCounts)
    root[key] = progress.*member;
  for (const auto &[key, member] : kDataCounts)
    root["data"][key] = progress.data.*member;
  if (const std::optional<Progress::Best> &best = progress.best)
    root["best"] = {{"metric", best->metric},
                    {"mode", best->maximizes ? "max" : "min"},
                    {"step", best->step},
                    {"value", best->value}};
  return root;
}

json toJson(const Manifest::Tensor &tensor, const fs::path &checkpoint) {
  json entry = {{"dtype", nameOf(tensor.spec.dtype)},
                {"shape", tensor.spec.shape},
                {"role", findRole(tensor.role)->second},
                {"trainable", tensor.trainable},
                {"aliases", tensor.aliases}};
  json parts = json::array();
  if (!tensor.reference) {
    for (const Manifest::Part &part : tensor.parts)
      parts.push_back({{"file", part.file}, {"ranges", rangesOf(part.shard)}});
    entry["parts"] = std::move(parts);
    return entry;
  }
  for (const StoredPart &part : tensor.reference->parts)
    parts.push_back({{"path", part.path},
                     {"relative_path", fs::path(part.path).lexically_relative(checkpoint).string()},
                     {"offset", part.offset},
                     {"dtype", nameOf(part.dtype)},
                     {"strides", part.strides},
                     {"ranges", rangesOf(part.shard)}});
  entry["reference"] = {{kChecksumKey, digitsOf(tensor.reference->checksum)},
                        {"parts", std::move(parts)}};
  return entry;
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

bool Manifest::holds(fb::Role role) { return findRole(role) != kRoles.end(); }

Manifest Manifest::read(const std::string &checkpoint) {
  const std::string path = pathIn(checkpoint);
  const json document = parseFile(path);
  const Node root(document, path, "");
  if (const int64_t version = root["format_version"].count(); version > kCheckpointFormatVersion)
    throw NewerFormat("{}: format_version: the checkpoint has format version {}, newer than this "
                      "runtime's {}; update dtc",
                      path, version, kCheckpointFormatVersion);

  Manifest manifest{readProgress(root)};
  for (const std::string &name : root["files"].keys()) {
    const Node file = root["files"][name];
    file.require(name.find('/') == std::string::npos, "expected a bare file name");
    manifest.files[name] = {file["bytes"].count(), file[kChecksumKey].checksum()};
  }
  for (const std::string &name : root["tensors"].keys())
    manifest.tensors[name] = readTensor(root["tensors"][name], manifest, checkpoint);
  // This comes last because the checks above can name the place.
  root[kChecksumKey].require(root[kChecksumKey].checksum() == checksumOfRest(document),
                             "its checksum does not match");
  return manifest;
}

void Manifest::write(const std::string &checkpoint) const {
  json root = toJson(progress);
  root["format_version"] = kCheckpointFormatVersion;
  root["files"] = root["tensors"] = json::object();
  for (const auto &[name, file] : files)
    root["files"][name] = {{"bytes", file.bytes}, {kChecksumKey, digitsOf(file.checksum)}};
  std::error_code ignored;
  const fs::path folder = fs::canonical(checkpoint, ignored);
  for (const auto &[name, tensor] : tensors)
    root["tensors"][name] = toJson(tensor, folder);
  root[kChecksumKey] = digitsOf(checksumOfRest(root));
  writeFileAtomically(pathIn(checkpoint), canonicalText(root) + "\n");
}

} // namespace dtc
