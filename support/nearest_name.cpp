#include "support/nearest_name.h"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace dtc {
namespace {

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char &letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

/// The fewest insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`.
size_t editDistance(const std::string &a, const std::string &b) {
  std::vector<size_t> older(b.size() + 1), previous(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min(
          {previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

} // namespace

std::optional<std::string> nearestName(std::string_view name,
                                       const std::vector<std::string> &candidates) {
  const std::string typed = lowerCase(name);
  std::optional<std::string> nearest;
  size_t nearestDistance = 0;
  for (const std::string &candidate : candidates) {
    const std::string known = lowerCase(candidate);
    const size_t distance = editDistance(typed, known);
    const auto [shorter, longer] = std::minmax({typed.size(), known.size()});
    const bool isTypo = distance <= (longer + 1) / 3;
    const bool isPart = shorter >= 3 && (known.find(typed) != std::string::npos ||
                                         typed.find(known) != std::string::npos);
    if ((isTypo || isPart) && (!nearest || distance < nearestDistance)) {
      nearest = candidate;
      nearestDistance = distance;
    }
  }
  return nearest;
}

std::string didYouMean(std::string_view name, const std::vector<std::string> &candidates) {
  std::optional<std::string> nearest = nearestName(name, candidates);
  return nearest ? "; did you mean '" + *nearest + "'?" : "";
}

} // namespace dtc
