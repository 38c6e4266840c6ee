#include "formats/weights/mismatches.h"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <span>
#include <utility>

namespace dtc::weights {
namespace {

using Tensor = Mismatches::Tensor;
using Words = std::span<const std::string>;

std::vector<std::string> splitAtDots(const std::string &name) {
  std::vector<std::string> words(1);
  for (const char letter : name)
    if (letter == '.')
      words.emplace_back();
    else
      words.back() += letter;
  return words;
}

/// "h.3.attn.bias" => "h.*.attn.bias".
std::string withoutNumbers(const std::string &name) {
  std::vector<std::string> words = splitAtDots(name);
  for (std::string &word : words)
    if (!word.empty() && word.find_first_not_of("0123456789") == std::string::npos)
      word = "*";
  return fmt::to_string(fmt::join(words, "."));
}

struct Line {
  std::string name;
  std::string detail;
  std::string nameInFile;
};

/// A long list has one line for the like tensors of all layers.
std::string list(std::string_view title, const std::vector<Line> &lines) {
  constexpr size_t kLongList = 24;
  if (lines.empty())
    return "";
  auto groupOf = [&](const Line &line) {
    return std::pair(lines.size() > kLongList ? withoutNumbers(line.name) : line.name, line.detail);
  };
  std::map<std::pair<std::string, std::string>, int> counts;
  for (const Line &line : lines)
    ++counts[groupOf(line)];
  std::string text = fmt::format("\n  {}:", title);
  for (const Line &line : lines) {
    const int count = std::exchange(counts[groupOf(line)], 0);
    if (count > 1)
      text += fmt::format("\n    {}: {} ({} tensors)", groupOf(line).first, line.detail, count);
    if (count == 1)
      text += fmt::format("\n    {}: {}", line.name, line.detail);
    if (count == 1 && !line.nameInFile.empty() && line.nameInFile != line.name)
      text += fmt::format(" (the file's {})", line.nameInFile);
  }
  return text;
}

std::vector<Line> linesOf(const std::vector<Tensor> &tensors) {
  std::vector<Line> lines;
  lines.reserve(tensors.size());
  for (const Tensor &tensor : tensors)
    lines.push_back({tensor.name, tensor.spec.str(), tensor.nameInFile});
  return lines;
}

/// A rule's `from` and `to`.
using Renaming = std::pair<std::string, std::string>;

/// The rules that keep the start or the end of `from`, and make it `to`.
std::vector<Renaming> renamingsBetween(Words from, Words to) {
  auto front = [](Words words, size_t kept) {
    const Words rest = words.first(words.size() - kept);
    return fmt::format("{}{}*", fmt::join(rest, "."), rest.empty() ? "" : ".");
  };
  // One more word says which layers are meant: "*.LayerNorm.gamma".
  auto back = [](Words words, size_t kept) {
    return fmt::format("*.{}", fmt::join(words.subspan(std::max<size_t>(kept - 1, 1)), "."));
  };
  const size_t end =
      std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend()).first - from.rbegin();
  const size_t start = std::ranges::mismatch(from, to).in1 - from.begin();
  std::vector<Renaming> renamings;
  if (end > 0)
    renamings.emplace_back(front(from, end), front(to, end));
  if (start > 0 && start < std::min(from.size(), to.size()))
    renamings.emplace_back(back(from, start), back(to, start));
  return renamings;
}

/// The rule that turns the most unexpected tensors into missing ones of the same size.
std::optional<Renaming> guessRenaming(const Mismatches &found) {
  constexpr size_t kMostSamples = 64;
  std::map<Renaming, int> votes;
  const size_t step = found.missing.size() / kMostSamples + 1;
  for (size_t i = 0; i < found.missing.size(); i += step) {
    const std::vector<std::string> to = splitAtDots(found.missing[i].name);
    for (const Tensor &other : found.unexpected)
      if (other.spec.elements() == found.missing[i].spec.elements())
        for (const Renaming &renaming : renamingsBetween(splitAtDots(other.name), to))
          ++votes[renaming];
  }
  const auto best = std::ranges::max_element(votes, {}, [](const auto &vote) {
    return std::pair(vote.second, -std::ssize(vote.first.first));
  });
  return best == votes.end() ? std::nullopt : std::optional(best->first);
}

bool isTransposed(const Mismatches::Misfit &misfit) {
  std::vector<int64_t> shape = misfit.found.spec.shape;
  if (shape.size() < 2 || shape == misfit.expected.shape)
    return false;
  std::swap(shape.back(), shape[shape.size() - 2]);
  return shape == misfit.expected.shape;
}

std::vector<std::string> hintsFor(const Mismatches &found) {
  std::vector<std::string> hints;
  if (const std::optional<Renaming> rule = guessRenaming(found))
    hints.push_back(
        fmt::format(R"(to rename, add {{ from = "{}", to = "{}" }} to model.weight_rules)",
                    rule->first, rule->second));
  if (auto misfit = std::ranges::find_if(found.misfits, isTransposed);
      misfit != found.misfits.end())
    hints.push_back(
        fmt::format(R"(to transpose, add {{ from = "{0}", to = "{0}", transpose = true }} )"
                    "to model.weight_rules",
                    misfit->found.name));
  if (!found.unexpected.empty())
    hints.push_back(fmt::format(R"(to leave a tensor of the file out, add {{ from = "{}", )"
                                "drop = true }} to model.weight_rules",
                                withoutNumbers(found.unexpected.front().name)));
  if (found.lacksOwnValues)
    hints.emplace_back("an export on the meta device forgets which weights are tied; "
                       "dtc_torch.export records that");
  else if (!found.missing.empty() || !std::ranges::all_of(found.misfits, isTransposed))
    hints.emplace_back("to start a tensor from the model's own values, as for a new head, name it "
                       "in model.fresh");
  if (!found.untied.empty())
    hints.emplace_back("untie them in the model, or drop one of the two with a rule");
  return hints;
}

} // namespace

bool Mismatches::empty() const {
  return missing.empty() && unexpected.empty() && misfits.empty() && untied.empty();
}

std::string Mismatches::describe() const {
  std::vector<Line> misfitLines, untiedLines;
  for (const auto &[tensor, expected] : misfits)
    misfitLines.push_back(
        {tensor.name, fmt::format("{}, but the model has {}", tensor.spec.str(), expected.str()),
         tensor.nameInFile});
  for (const auto &[name, other] : untied)
    untiedLines.push_back({name, fmt::format("differs from {}", other), ""});
  std::string text = list("missing from the file", linesOf(missing)) +
                     list("unexpected in the file", linesOf(unexpected)) +
                     list("of another shape or type", misfitLines) +
                     list("tied in the model, but not in the file", untiedLines);
  for (const std::string &hint : hintsFor(*this))
    text += "\n  hint: " + hint;
  return text;
}

} // namespace dtc::weights
