#include "frontends/torch/archive/provenance.h"

#include <algorithm>
#include <charconv>

namespace dtc::torch {
namespace {

/// Takes the text up to the first `separator` that no parentheses enclose. A slice of a Sequential
/// has commas in its name: `layers.slice(None, 2, None)`.
std::string_view takeField(std::string_view &text, char separator) {
  size_t end = 0;
  for (int depth = 0; end < text.size() && (depth > 0 || text[end] != separator); ++end)
    depth += static_cast<int>(text[end] == '(') - static_cast<int>(text[end] == ')');
  const std::string_view field = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return field;
}

/// 0 if the text does not start with a number.
int64_t leadingNumber(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

} // namespace

std::vector<ModuleCall> parseModuleStack(std::string_view stack) {
  std::vector<ModuleCall> modules;
  while (!stack.empty()) {
    std::string_view entry = takeField(stack, ';');
    const std::string_view key = takeField(entry, ','), path = takeField(entry, ',');
    // PyTorch gives this stand-in to the nodes that its own passes add.
    if (path == "_empty_nn_module_stack_from_metadata_hook")
      return {};
    const size_t at = key.rfind('@');
    modules.push_back({.path = std::string(path),
                       .className = std::string(entry.substr(entry.rfind('.') + 1)),
                       .call = at == std::string::npos ? 0 : leadingNumber(key.substr(at + 1))});
  }
  return modules;
}

std::pair<std::string, int64_t> parseStackTrace(std::string_view trace) {
  constexpr std::string_view kFile = "File \"", kLine = "\", line ";
  const auto isPyTorchs = [](std::string_view file) {
    return file.find("-packages/torch/") != std::string::npos || file.starts_with('<');
  };
  std::pair<std::string, int64_t> place;
  for (size_t at = 0; (at = trace.find(kFile)) != std::string::npos;) {
    trace.remove_prefix(at + kFile.size());
    const size_t end = trace.find(kLine);
    if (end == std::string::npos)
      break;
    const std::string_view file = trace.substr(0, end);
    if (place.first.empty() || isPyTorchs(place.first) || !isPyTorchs(file))
      place = {std::string(file), leadingNumber(trace.substr(end + kLine.size()))};
  }
  return place;
}

} // namespace dtc::torch
