// The diagonal band of an attention mask.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

namespace dtc {

/// Query i sees the keys from i - left to i + right. A causal mask has right = 0, and a sliding
/// window of 4 keys also has left = 3. A bound that is absent hides nothing.
struct Band {
  bool isWhole() const { return !left && !right; }
  bool contains(int64_t query, int64_t key) const {
    return (!left || key >= query - *left) && (!right || key <= query + *right);
  }
  Band intersectedWith(const Band &other) const {
    auto tighter = [](std::optional<int64_t> a, std::optional<int64_t> b) {
      return a && (!b || *a < *b) ? a : b;
    };
    return {tighter(left, other.left), tighter(right, other.right)};
  }

  /// Of all `keys`, the queries [first, end) together see [firstKey(first), endKey(end)).
  int64_t firstKey(int64_t firstQuery, int64_t keys) const {
    return left ? std::clamp<int64_t>(firstQuery - *left, 0, keys) : 0;
  }
  int64_t endKey(int64_t endQuery, int64_t keys) const {
    return right ? std::clamp<int64_t>(endQuery + *right, 0, keys) : keys;
  }

  /// The same band for a block of the scores that starts at this query and this key.
  Band from(int64_t query, int64_t key) const {
    return {left ? std::optional(*left - query + key) : left,
            right ? std::optional(*right + query - key) : right};
  }
  /// Without the bounds that lie outside a block of this size.
  Band within(int64_t queries, int64_t keys) const {
    return {left && *left < queries - 1 ? left : std::nullopt,
            right && *right < keys - 1 ? right : std::nullopt};
  }

  /// How many scores of a block of this size lie in the band.
  int64_t area(int64_t queries, int64_t keys) const {
    auto triangle = [](__int128 side) { return side > 0 ? side * (side + 1) / 2 : 0; };
    auto upTo = [&](int64_t diagonal) {
      const int64_t side = queries + std::clamp(diagonal, -queries, keys);
      return static_cast<int64_t>(triangle(side) - triangle(side - queries) -
                                  triangle(side - keys) + triangle(side - queries - keys));
    };
    return std::max<int64_t>(upTo(right.value_or(keys)) - upTo(-left.value_or(queries) - 1), 0);
  }

  std::optional<int64_t> left, right;
};

} // namespace dtc
