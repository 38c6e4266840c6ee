#include "frontends/torch/archive/provenance.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>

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

bool isPyTorchs(std::string_view file) {
  return file.find("-packages/torch/") != std::string::npos;
}

/// Files whose functions only save memory: their backward passes are the true gradients.
constexpr std::array<std::string_view, 2> kFaithfulFiles = {
    "/timm/layers/activations_me.py", "/transformers/models/bloom/modeling_bloom.py"};

int64_t countIn(std::string_view text, std::string_view part) {
  int64_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; at += part.size())
    ++count;
  return count;
}

/// Of the two kinds of checkpoint, only the reentrant one has a `forward`.
bool isInReentrantCheckpoint(std::string_view trace) {
  constexpr std::string_view kFile = "/torch/utils/checkpoint.py";
  for (size_t at = 0; (at = trace.find(kFile, at)) != std::string_view::npos; ++at)
    if (trace.substr(at, trace.find('\n', at) - at).ends_with(", in forward"))
      return true;
  return false;
}

bool hasStrayFrame(std::string_view trace, int64_t modules) {
  const int64_t frames = countIn(trace, ", in forward\n") + trace.ends_with(", in forward");
  return modules > 0 && frames > modules + countIn(trace, ".forward(");
}

/// `strays` are all the tracebacks that have such a frame.
InFunction judgeStrayFrame(std::string_view trace, const std::vector<std::string_view> &strays) {
  const std::string_view innermost = trace.substr(std::min(trace.rfind("File \""), trace.size()));
  if (std::ranges::any_of(kFaithfulFiles, [&](auto file) { return countIn(innermost, file) > 0; }))
    return InFunction::No;
  if (countIn(trace, ".apply(") + countIn(trace, "ctx.") > 0)
    return InFunction::Yes;
  if (isPyTorchs(innermost) || countIn(innermost, "return ") == 0)
    return InFunction::No;
  // A helper may hide the call of `apply`. But no line of an autograd.Function speaks of `self`.
  const std::string_view call = trace.substr(0, trace.rfind(", line "));
  const bool hasSelf = std::ranges::any_of(strays, [&](std::string_view other) {
    return other.starts_with(call) && countIn(other.substr(call.size()), "self") > 0;
  });
  return hasSelf ? InFunction::No : InFunction::Perhaps;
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
  const auto isUsers = [](std::string_view file) {
    return !isPyTorchs(file) && !file.starts_with('<');
  };
  std::pair<std::string, int64_t> place;
  for (size_t at = 0; (at = trace.find(kFile)) != std::string::npos;) {
    trace.remove_prefix(at + kFile.size());
    const size_t end = trace.find(kLine);
    if (end == std::string::npos)
      break;
    const std::string_view file = trace.substr(0, end);
    if (place.first.empty() || !isUsers(place.first) || isUsers(file))
      place = {std::string(file), leadingNumber(trace.substr(end + kLine.size()))};
  }
  return place;
}

bool choosesByMode(std::string_view trace) {
  constexpr std::array<std::string_view, 6> kHarmless = {
      "drop", "scaled_dot_product_attention", "running_", "checkpoint", "detach", "self.training_"};
  return std::ranges::any_of(std::views::split(trace, std::string_view("File \"")), [&](auto part) {
    // A frame is a line with its place, and then its code.
    const std::string_view frame(part.begin(), part.end());
    const std::string_view code = frame.substr(std::min(frame.find('\n'), frame.size()));
    auto has = [&](std::string_view text) { return countIn(code, text) > 0; };
    return (has("if self.training") || has("if not self.training")) &&
           std::ranges::none_of(kHarmless, has);
  });
}

void markFunctions(std::vector<Node> &nodes, const std::vector<std::string> &traces) {
  std::vector<std::string_view> strays;
  for (size_t i = 0; i < nodes.size(); ++i)
    if (hasStrayFrame(traces[i], std::ssize(nodes[i].modules)))
      strays.emplace_back(traces[i]);
  for (size_t i = 0; i < nodes.size(); ++i)
    if (isInReentrantCheckpoint(traces[i]))
      nodes[i].inFunction = InFunction::Checkpoint;
    else if (hasStrayFrame(traces[i], std::ssize(nodes[i].modules)))
      nodes[i].inFunction = judgeStrayFrame(traces[i], strays);
}

} // namespace dtc::torch
