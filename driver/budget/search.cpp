// Each trial runs most of the compiler, so the search is greedy: it climbs whichever ladder saves
// bytes at the least cost in time until the job fits, and then takes back what it can.
#include "driver/budget/search.h"

#include <algorithm>
#include <map>
#include <optional>

namespace dtc::budget {
namespace {

class Search {
public:
  Search(const std::vector<size_t> &lengths, int64_t budget, FunctionRef<void(Trial &)> measure)
      : lengths_(lengths), budget_(budget), measure_(measure) {}

  // Where the climb stops does not change its path, so a larger budget is never refused.
  Trial run() {
    Trial best = trialOf(Choice(lengths_.size()));
    while (best.bytes > budget_) {
      std::optional<Trial> next = climb(best);
      if (!next)
        break;
      best = *next;
    }
    if (best.bytes > budget_)
      best = smallestFromTheTop();
    return best.bytes > budget_ ? best : quicken(best);
  }

private:
  Trial trialOf(const Choice &choice) {
    auto [entry, isNew] = trials_.try_emplace(choice, Trial{choice});
    if (isNew)
      measure_(entry->second);
    return entry->second;
  }

  Trial moved(const Trial &from, size_t ladder, size_t rung) {
    Choice choice = from.choice;
    choice[ladder] = rung;
    return trialOf(choice);
  }

  /// Rungs that save next to nothing are stepped over.
  std::optional<Trial> climb(const Trial &from) {
    constexpr int64_t kLeastShare = 100;
    auto price = [&](const Trial &to) {
      return (to.seconds - from.seconds) / static_cast<double>(from.bytes - to.bytes);
    };
    std::optional<Trial> best;
    for (size_t ladder = 0; ladder < lengths_.size(); ++ladder)
      for (size_t rung = from.choice[ladder] + 1; rung < lengths_[ladder]; ++rung) {
        const Trial next = moved(from, ladder, rung);
        if (from.bytes - next.bytes <= from.bytes / kLeastShare)
          continue;
        if (!best || price(next) < price(*best))
          best = next;
        break;
      }
    return best;
  }

  /// Some settings save memory only together, and some cost memory, as accumulators do.
  Trial smallestFromTheTop() {
    Choice top = lengths_;
    for (size_t &rung : top)
      --rung;
    Trial best = trialOf(top);
    for (size_t ladder = 0; ladder < lengths_.size(); ++ladder)
      if (const Trial without = moved(best, ladder, 0); without.bytes < best.bytes)
        best = without;
    return std::ranges::min_element(trials_, {},
                                    [](const auto &entry) { return entry.second.bytes; })
        ->second;
  }

  Trial quicken(Trial best) {
    // Estimates that differ by less say nothing, and the simpler settings stay.
    constexpr double kLeastGain = 0.01;
    for (Choice start; start != best.choice;) {
      start = best.choice;
      const Trial from = best;
      for (size_t ladder = 0; ladder < lengths_.size(); ++ladder)
        for (const size_t rung : {start[ladder] - 1, start[ladder] + 1}) {
          if (rung >= lengths_[ladder])
            continue;
          const Trial next = moved(from, ladder, rung);
          const double needed = rung < start[ladder] ? 1 : 1 - kLeastGain;
          if (next.bytes <= budget_ && next.seconds <= best.seconds * needed)
            best = next;
        }
    }
    return best;
  }

  const std::vector<size_t> &lengths_;
  int64_t budget_;
  FunctionRef<void(Trial &)> measure_;
  std::map<Choice, Trial> trials_;
};

} // namespace

Trial search(const std::vector<size_t> &ladderLengths, int64_t budget,
             FunctionRef<void(Trial &)> measure) {
  return Search(ladderLengths, budget, measure).run();
}

} // namespace dtc::budget
