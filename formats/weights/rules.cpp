#include "formats/weights/rules.h"

#include "support/nearest_name.h"

#include <algorithm>
#include <fmt/format.h>
#include <numeric>
#include <set>
#include <utility>

namespace dtc::weights {
namespace {

/// The text that each `*` of a pattern stands for.
using Captures = std::vector<std::string>;

/// Where there is a choice, earlier stars take less.
std::optional<Captures> match(std::string_view pattern, std::string_view name) {
  size_t star = pattern.find('*');
  if (star == std::string_view::npos)
    return pattern == name ? std::optional(Captures()) : std::nullopt;
  if (!name.starts_with(pattern.substr(0, star)))
    return std::nullopt;
  name.remove_prefix(star);
  Captures captures;
  for (pattern.remove_prefix(star + 1); (star = pattern.find('*')) != std::string_view::npos;
       pattern.remove_prefix(star + 1)) {
    const size_t length = name.find(pattern.substr(0, star));
    if (length == std::string_view::npos)
      return std::nullopt;
    captures.emplace_back(name.substr(0, length));
    name.remove_prefix(length + star);
  }
  if (!name.ends_with(pattern))
    return std::nullopt;
  captures.emplace_back(name.substr(0, name.size() - pattern.size()));
  return captures;
}

std::vector<std::string> fill(const std::vector<std::string> &patterns, const Captures &captures) {
  std::vector<std::string> names;
  for (const std::string &pattern : patterns) {
    std::string &name = names.emplace_back();
    auto capture = captures.begin();
    for (const char letter : pattern)
      name += letter == '*' ? *capture++ : std::string(1, letter);
  }
  return names;
}

class Rewriter {
public:
  Rewriter(const Recipe::Model &table, size_t index, const Shapes &model)
      : table(table), rule(table.weightRules[index]), isFirst(index == 0),
        key(fmt::format("model.weight_rules.{}", index)), model(model) {}

  void apply(FileTensors &tensors) const {
    // All sources leave before any result arrives, so that a result may take a source's name.
    std::vector<std::pair<Captures, FileTensor>> taken;
    for (const Captures &captures : findMatches(tensors))
      taken.emplace_back(captures, take(tensors, fill(rule.from, captures)));
    for (const auto &[captures, source] : taken) {
      const std::vector<std::string> names = fill(rule.to, captures);
      const std::vector<FileTensor> parts =
          rule.split ? split(source, *rule.split, names) : std::vector{source};
      for (size_t i = 0; i < names.size(); ++i)
        if (const auto [other, isNew] = tensors.try_emplace(names[i], parts[i]); !isNew)
          throw table.error(key + ".to",
                            fmt::format("the file's '{}' and '{}' would both be '{}'",
                                        source.nameInFile, other->second.nameInFile, names[i]));
    }
  }

private:
  std::set<Captures> findMatches(const FileTensors &tensors) const {
    std::set<Captures> matches;
    std::vector<std::string> names;
    for (const auto &[name, tensor] : tensors) {
      names.push_back(name);
      for (const std::string &pattern : rule.from)
        if (std::optional<Captures> captures = match(pattern, name))
          matches.insert(*captures);
    }
    if (!matches.empty())
      return matches;
    throw table.error(key + ".from",
                      fmt::format("'{}' matches no tensor of {}{}{}", rule.from.front(),
                                  table.weights, isFirst ? "" : ", as the earlier rules name them",
                                  hint(names)));
  }

  std::string hint(const std::vector<std::string> &names) const {
    if (names.empty())
      return "";
    if (std::ranges::all_of(names, [&](const std::string &name) { return model.contains(name); }))
      return "; they have the model's names without this rule";
    const std::string &pattern = rule.from.front();
    for (const std::string &wider : {pattern + ".*", "*" + pattern, "*" + pattern + "*"})
      if (std::ranges::any_of(names,
                              [&](const auto &name) { return match(wider, name).has_value(); }))
        return fmt::format("; a rule matches whole names, so did you mean '{}'?", wider);
    const std::string nearest = didYouMean(pattern, names);
    return nearest.empty() ? fmt::format("; the first of them is '{}'", names.front()) : nearest;
  }

  FileTensor take(FileTensors &tensors, const std::vector<std::string> &names) const {
    std::vector<FileTensor> parts;
    for (const std::string &name : names) {
      const auto node = tensors.extract(name);
      if (!node)
        throw table.error(key + ".from",
                          fmt::format("cannot join '{}': {} has no '{}'", fmt::join(names, "', '"),
                                      table.weights, name));
      parts.push_back(rule.transpose ? node.mapped().transposed() : node.mapped());
    }
    return rule.concat ? join(parts, *rule.concat) : parts.front();
  }

  size_t dimensionOf(const FileTensor &tensor, int64_t dim, const char *field) const {
    const int64_t rank = std::ssize(tensor.spec.shape);
    if (dim < -rank || dim >= rank)
      throw table.error(key + field, fmt::format("'{}' is {}, which has no dimension {}",
                                                 tensor.nameInFile, tensor.spec.str(), dim));
    return dim < 0 ? dim + rank : dim;
  }

  FileTensor join(const std::vector<FileTensor> &parts, int64_t along) const {
    const FileTensor &first = parts.front();
    const size_t dim = dimensionOf(first, along, ".concat");
    for (const FileTensor &part : parts) {
      std::vector<int64_t> shape = part.spec.shape;
      if (dim < shape.size())
        shape[dim] = first.spec.shape[dim];
      if (shape != first.spec.shape || isFloat(part.spec.dtype) != isFloat(first.spec.dtype))
        throw table.error(key + ".concat",
                          fmt::format("cannot join '{}', {}, and '{}', {}, along dimension {}",
                                      first.nameInFile, first.spec.str(), part.nameInFile,
                                      part.spec.str(), along));
    }
    return FileTensor::concat(parts, dim);
  }

  std::vector<FileTensor> split(const FileTensor &whole, int64_t along,
                                const std::vector<std::string> &names) const {
    const size_t dim = dimensionOf(whole, along, ".split");
    const int64_t length = whole.spec.shape[dim], count = std::ssize(names);
    std::vector<int64_t> sizes;
    for (const std::string &name : names)
      if (auto shape = model.find(name); shape != model.end() && dim < shape->second.size())
        sizes.push_back(shape->second[dim]);
    if (std::ssize(sizes) != count || std::reduce(sizes.begin(), sizes.end()) != length) {
      if (length % count != 0)
        throw table.error(
            key + ".split",
            fmt::format("'{}' is {}, and dimension {} holds neither {} equal parts nor the "
                        "model's '{}'",
                        whole.nameInFile, whole.spec.str(), along, count,
                        fmt::join(names, "', '")));
      sizes.assign(count, length / count);
    }
    std::vector<FileTensor> parts;
    parts.reserve(sizes.size());
    for (int64_t start = 0; const int64_t size : sizes)
      parts.push_back(whole.slice(dim, std::exchange(start, start + size), size));
    return parts;
  }

  const Recipe::Model &table;
  const WeightRule &rule;
  bool isFirst;
  std::string key;
  const Shapes &model;
};

} // namespace

FileTensors applyRules(const Recipe::Model &table, FileTensors tensors, const Shapes &model) {
  for (size_t index = 0; index < table.weightRules.size(); ++index)
    Rewriter(table, index, model).apply(tensors);
  return tensors;
}

} // namespace dtc::weights
