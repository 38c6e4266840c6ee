#include "runtime/run/retrieval.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

namespace dtc {
namespace {

/// The keys that one query meets at once, in vector registers.
constexpr int64_t kTile = 32;
/// The queries that stay in the cache while all keys pass by.
constexpr int64_t kQueryBlock = 64;

/// Each score is summed in the same order, so equal keys get equal scores.
std::array<float, kTile> scoresOf(const float *query, const float *tile, int64_t width) {
  std::array<float, kTile> scores{};
  for (int64_t i = 0; i < width; ++i)
    for (int64_t key = 0; key < kTile; ++key)
      scores[key] += query[i] * tile[i * kTile + key];
  return scores;
}

} // namespace

Retrieval::Retrieval(const Recipe::Eval::Metric &metric, int64_t examples, int64_t width,
                     Group &ranks)
    : metric_(metric), examples_(examples), width_(width), ranks_(ranks),
      queries_((examples - ranks.rank() + ranks.size() - 1) / ranks.size() * width),
      keys_((examples + kTile - 1) / kTile * kTile * width) {}

void Retrieval::store(std::span<const double> row, float *target, int64_t stride) const {
  const double norm = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
  const double divisor = metric_.normalize && norm > 0 ? norm : 1;
  for (int64_t i = 0; i < width_; ++i)
    target[i * stride] = static_cast<float>(row[i] / divisor);
}

void Retrieval::add(std::span<const double> queries, std::span<const double> keys,
                    std::span<const double> labels) {
  labels_.insert(labels_.end(), labels.begin(), labels.end());
  for (size_t at = 0; at < keys.size(); at += width_, ++added_) {
    store(keys.subspan(at, width_), &keys_[added_ / kTile * kTile * width_ + added_ % kTile],
          kTile);
    if (added_ % ranks_.size() == ranks_.rank())
      store(queries.subspan(at, width_), &queries_[added_ / ranks_.size() * width_], 1);
  }
}

bool Retrieval::isOwn(int64_t query, int64_t key) const {
  return labels_.empty() ? key == exampleOf(query) : labels_[key] == labels_[exampleOf(query)];
}

template <typename Visit>
void Retrieval::forEachMatch(int64_t first, int64_t end, Visit visit) const {
  for (int64_t firstKey = 0; firstKey < examples_; firstKey += kTile)
    for (int64_t query = first; query < end; ++query) {
      const std::array<float, kTile> scores =
          scoresOf(&queries_[query * width_], &keys_[firstKey * width_], width_);
      for (int64_t key = firstKey; key < std::min(firstKey + kTile, examples_); ++key)
        visit(query, Match{key, scores[key - firstKey]});
    }
}

std::vector<int64_t> Retrieval::rankOwnQueries() const {
  const int64_t count = std::ssize(queries_) / width_;
  std::vector<int64_t> places(count, 1);
  std::array<Match, kQueryBlock> best{};
  for (int64_t first = 0; first < count; first += kQueryBlock) {
    const int64_t end = std::min(first + kQueryBlock, count);
    for (int64_t query = first; query < end; ++query) {
      const int64_t key = exampleOf(query);
      const float *tile = &keys_[key / kTile * kTile * width_];
      best[query - first] = {key, scoresOf(&queries_[query * width_], tile, width_)[key % kTile]};
    }
    if (!labels_.empty())
      forEachMatch(first, end, [&](int64_t query, Match match) {
        if (match.beats(best[query - first]) && isOwn(query, match.key))
          best[query - first] = match;
      });
    forEachMatch(first, end, [&](int64_t query, Match match) {
      places[query] += !best[query - first].beats(match) && !isOwn(query, match.key) ? 1 : 0;
    });
    ranks_.checkPeers();
  }
  return places;
}

Metrics Retrieval::finish() const {
  const std::vector<int64_t> own = rankOwnQueries();
  std::string bytes;
  for (const std::string &part :
       ranks_.gather({reinterpret_cast<const char *>(own.data()), own.size() * sizeof(int64_t)}))
    bytes += part;
  std::vector<int64_t> places(examples_);
  std::memcpy(places.data(), bytes.data(), bytes.size());
  std::ranges::sort(places);

  auto share = [&](int64_t total) {
    return static_cast<double>(total) / static_cast<double>(examples_);
  };
  const std::vector<std::string> names = metric_.names();
  Metrics metrics;
  auto report = [&](double value) { metrics.emplace_back(names[metrics.size()], value); };
  for (int64_t k : metric_.k)
    report(share(std::ranges::upper_bound(places, k) - places.begin()));
  report(share(std::accumulate(places.begin(), places.end(), int64_t{0})));
  report(static_cast<double>(places[(examples_ - 1) / 2] + places[examples_ / 2]) / 2);
  return metrics;
}

} // namespace dtc
