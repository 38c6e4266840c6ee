// Attention a block of scores at a time, with the running softmax of Milakov and Gimelshein (2018).
// Blocks are transposed, with a query in each lane, so that no sum runs across a vector.
// Include it as simd.h says.
#pragma once

#include "runtime/device/cpu/vector/head.h"
#include "runtime/device/cpu/vector/simd.h"

namespace dtc::cpu {

template <int Lanes>
class AttentionBlocks : Simd<Lanes> {
public:
  static void attend(const Head &head, int64_t block, float *scratch) {
    AttentionBlocks blocks(head, scratch);
    head.shape.isGradient ? blocks.findGradients() : blocks.findOutput(block);
  }

private:
  using S = Simd<Lanes>;
  using S::at, S::load, S::multiply, S::padded, S::store, S::transpose;
  using typename S::Floats, typename S::Words;
  using enum AttentionBuffer::Role;
  static constexpr int64_t kQueries = Head::kQueries, kKeys = Head::kKeys;
  static constexpr float kInfinity = __builtin_inff();
  /// Segments are positions under a band that is only the diagonal.
  static constexpr Band kEqual = {0, 0};

  AttentionBlocks(const Head &head, float *scratch)
      : head_(head), shape_(head.shape), band_(shape_.fixedBand()), stride_(head.featureStride()),
        free_(scratch) {}

  float *take(int64_t floats) { return std::exchange(free_, free_ + floats); }
  const Matrix &matrix(AttentionBuffer::Role role) const { return head_.matrices[role]; }

  //===--- Both passes ---===//

  void startQueries(int64_t block) {
    firstQuery_ = head_.firstQuery(block);
    queries_ = head_.firstQuery(block + 1) - firstQuery_;
    lanes_ = padded(queries_);
    loadOwnRows(kQuery, shape_.keyWidth, queryRows_, queryColumns_);
    if (shape_.hasPositions)
      queryPositions_.load(matrix(kQueryPositions).from(firstQuery_), queries_);
    if (shape_.hasSegments)
      querySegments_.load(matrix(kQuerySegments).from(firstQuery_), queries_);
  }

  void loadOwnRows(AttentionBuffer::Role role, int64_t width, float *rows, float *columns) const {
    load(matrix(role).from(firstQuery_), queries_, width, rows, stride_);
    std::fill(rows + queries_ * stride_, rows + lanes_ * stride_, 0.0F);
    transpose(rows, stride_, lanes_, width, columns, kQueries);
  }

  /// Of the keys [first, end), those that the band lets the queries see.
  std::pair<int64_t, int64_t> seenKeys(int64_t first, int64_t end) const {
    return {std::max(first, band_.firstKey(firstQuery_, end)),
            band_.endKey(firstQuery_ + queries_, end)};
  }

  /// Takes the next of the even blocks that reach to `end`, and scores it. False if it is masked.
  bool startKeys(int64_t first, int64_t end) {
    const int64_t blocks = (end - first + kKeys - 1) / kKeys;
    firstKey_ = first;
    keys_ = (end - first + blocks - 1) / blocks;
    if (!loadKeyLabels() || (shape_.mask && !loadMask()))
      return false;
    load(matrix(kKey).from(firstKey_), keys_, shape_.keyWidth, keyRows_, stride_);
    load(matrix(kValue).from(firstKey_), keys_, shape_.valueWidth, valueRows_, stride_);
    multiply({keys_, lanes_, shape_.keyWidth, keyRows_, stride_, 1, queryColumns_, kQueries,
              scores_, kQueries, /*accumulates=*/false});
    const bool isShared = matrix(kMask).rowStride == 0;
    for (int64_t key = 0; key < keys_; ++key) {
      // The queries [from, to] of the block see this key.
      const int64_t diagonal = firstKey_ + key - firstQuery_;
      const int64_t from = band_.right ? diagonal - *band_.right : 0;
      const int64_t to = band_.left ? diagonal + *band_.left : kQueries;
      for (int64_t lane = 0; lane < lanes_; lane += Lanes) {
        Floats score = at(scores_ + key * kQueries + lane) * head_.scale;
        if (shape_.mask)
          score += isShared ? Floats(maskRows_[key]) : at(maskColumns_ + key * kQueries + lane);
        if (lane < from)
          score = S::laneNumbers() < static_cast<float>(from - lane) ? Floats(-kInfinity) : score;
        if (lane + Lanes > to)
          score = S::laneNumbers() > static_cast<float>(to - lane) ? Floats(-kInfinity) : score;
        at(scores_ + key * kQueries + lane) = score;
      }
    }
    hideByLabels();
    return true;
  }

  /// The positions or the segments of a block's queries or keys.
  struct Labels {
    void load(const Matrix &column, int64_t count) {
      least = most = column.at<int64_t>(0);
      for (int64_t row = 0; row < count; ++row) {
        all[row] = column.at<int64_t>(row);
        least = std::min(least, all[row]);
        most = std::max(most, all[row]);
      }
    }

    int64_t all[std::max(kQueries, kKeys)];
    int64_t least, most;
  };

  /// Returns whether the positions and the segments may allow anything.
  bool loadKeyLabels() {
    auto mayMeet = [&](AttentionBuffer::Role role, const Labels &queries, Labels &keys,
                       const Band &band) {
      keys.load(matrix(role).from(firstKey_), keys_);
      return (!band.left || keys.most >= queries.least - *band.left) &&
             (!band.right || keys.least <= queries.most + *band.right);
    };
    return (!shape_.hasSegments || mayMeet(kKeySegments, querySegments_, keySegments_, kEqual)) &&
           (!shape_.hasPositions ||
            mayMeet(kKeyPositions, queryPositions_, keyPositions_, shape_.band));
  }

  void hideByLabels() const {
    auto hide = [&](const Labels &queries, const Labels &keys, const Band &band) {
      if (band.contains(queries.most, keys.least) && band.contains(queries.least, keys.most))
        return;
      for (int64_t key = 0; key < keys_; ++key) {
        const int64_t least = band.right ? keys.all[key] - *band.right : queries.least;
        const int64_t most = band.left ? keys.all[key] + *band.left : queries.most;
        float *const scores = scores_ + key * kQueries;
        for (int64_t query = 0, count = queries_; query < count; ++query)
          scores[query] =
              queries.all[query] < least || queries.all[query] > most ? -kInfinity : scores[query];
      }
    };
    if (shape_.hasSegments)
      hide(querySegments_, keySegments_, kEqual);
    if (shape_.hasPositions)
      hide(queryPositions_, keyPositions_, shape_.band);
  }

  /// Returns whether it allows anything.
  bool loadMask() const {
    const Matrix mask = matrix(kMask).from(firstQuery_, firstKey_);
    const int64_t rows = mask.rowStride == 0 ? 1 : queries_;
    load(mask, rows, keys_, maskRows_, kKeys);
    Floats top = -kInfinity;
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t key = 0; key < keys_; key += Lanes) {
        const Floats some = at(maskRows_ + row * kKeys + key);
        top = S::laneNumbers() < static_cast<float>(keys_ - key) && some != -kInfinity ? some : top;
      }
    if (__builtin_reduce_or(top != -kInfinity) == 0)
      return false;
    if (mask.rowStride != 0) {
      std::fill(maskRows_ + rows * kKeys, maskRows_ + lanes_ * kKeys, 0.0F);
      transpose(maskRows_, kKeys, lanes_, keys_, maskColumns_, kQueries);
    }
    return true;
  }

  /// The factors by which dropout multiplies the weights of a vector of queries, key after key.
  class Dropout {
  public:
    Dropout(const AttentionBlocks &blocks, int64_t firstLane) {
      if (!blocks.shape_.drops)
        return;
      const double rate = blocks.head_.dropout;
      factor_ = rate < 1 ? static_cast<float>(1 / (1 - rate)) : 0;
      least_ = static_cast<uint32_t>(std::ceil(static_cast<float>(rate) * (1 << kUniformBits)));
      seed_ = static_cast<uint32_t>(blocks.matrix(kSeed).template at<int64_t>(0));
      const Matrix counters = blocks.matrix(kCounters).from(blocks.firstQuery_ + firstLane);
      for (int64_t lane = 0; lane < std::min<int64_t>(Lanes, blocks.queries_ - firstLane); ++lane)
        counters_[lane] = counters.at<uint64_t>(lane) + blocks.firstKey_;
    }

    Floats next() {
      // Only the low half of each lane counts.
      Counters low = counters_, high = counters_ >> 32;
      counters_ += 1;
      uint32_t key = seed_;
#pragma unroll
      for (int round = 0; round < kPhiloxRounds; ++round, key += kPhiloxKeyStep) {
        const Counters product = (low & 0xFFFFFFFF) * kPhiloxMultiplier;
        low = (product >> 32) ^ key ^ high;
        high = product;
      }
      const Words drawn = __builtin_convertvector(low, Words) & ((1 << kUniformBits) - 1);
      return drawn >= least_ ? Floats(factor_) : Floats(0);
    }

  private:
    using Counters = typename S::template Vector<uint64_t>;

    Counters counters_ = 0;
    uint32_t seed_ = 0, least_ = 0;
    float factor_ = 1;
  };

  //===--- The output ---===//

  void findOutput(int64_t block) {
    startQueries(block);
    std::fill_n(shifts_, lanes_, -kInfinity);
    std::fill_n(factors_, lanes_, 0.0F);
    std::fill_n(sumColumns_, padded(shape_.valueWidth) * kQueries, 0.0F);
    for (auto [key, end] = seenKeys(0, shape_.keys); key < end; key += keys_) {
      if (!startKeys(key, end))
        continue;
      for (int64_t lane = 0; lane < lanes_; lane += Lanes)
        extendSoftmax(lane);
      multiply({shape_.valueWidth, lanes_, keys_, valueRows_, 1, stride_, scores_, kQueries,
                sumColumns_, kQueries, /*accumulates=*/true});
    }
    for (int64_t lane = 0; lane < lanes_; lane += Lanes) {
      Floats &factor = at(factors_ + lane);
      factor = factor == 0 ? Floats(0) : 1 / factor;
      scaleSums(lane, factor);
    }
    transpose(sumColumns_, kQueries, shape_.valueWidth, lanes_, queryRows_, stride_);
    store(queryRows_, stride_, queries_, shape_.valueWidth, matrix(kOutput).from(firstQuery_));
    const Matrix statistics = matrix(kStatistics).from(firstQuery_);
    for (int64_t query = 0; query < queries_; ++query) {
      statistics.at<float>(query, 0) = shifts_[query] == -kInfinity ? 0 : shifts_[query];
      statistics.at<float>(query, 1) = factors_[query];
    }
  }

  /// Turns scores into powers. Until the last block, `factors_` holds the sums of the powers.
  void extendSoftmax(int64_t lane) {
    float *const scores = scores_ + lane;
    const Floats oldTop = at(shifts_ + lane);
    Floats top = oldTop, sum = 0;
    for (int64_t key = 0; key < keys_; ++key)
      top = at(scores + key * kQueries) > top ? at(scores + key * kQueries) : top;
    const Floats shift = top == -kInfinity ? Floats(0) : top, decay = S::exp(oldTop - shift);
    Dropout dropout(*this, lane);
    const bool drops = shape_.drops;
    for (int64_t key = 0, keys = keys_; key < keys; ++key) {
      const Floats power = S::exp(at(scores + key * kQueries) - shift);
      sum += power;
      at(scores + key * kQueries) = drops ? power * dropout.next() : power;
    }
    at(shifts_ + lane) = top;
    at(factors_ + lane) = at(factors_ + lane) * decay + sum;
    if (firstKey_ > 0)
      scaleSums(lane, decay);
  }

  void scaleSums(int64_t lane, Floats factor) const {
    for (int64_t feature = 0; feature < shape_.valueWidth; ++feature)
      at(sumColumns_ + feature * kQueries + lane) *= factor;
  }

  //===--- The gradients ---===//

  void findGradients() {
    const int64_t span = head_.span();
    float *ofKeys = take(span * stride_), *ofValues = take(span * stride_);
    for (int64_t first = 0; first < shape_.keys; first += span) {
      const int64_t keys = std::min(span, shape_.keys - first);
      std::fill_n(ofKeys, 2 * span * stride_, 0.0F);
      for (int64_t block = 0; block < head_.queryBlocks(); ++block)
        // The first span also clears the queries' gradients.
        if (first == 0 || (first < band_.endKey(head_.firstQuery(block + 1), shape_.keys) &&
                           first + keys > band_.firstKey(head_.firstQuery(block), shape_.keys)))
          addGradients(block, first, first + keys, ofKeys, ofValues);
      store(ofKeys, stride_, keys, shape_.keyWidth, matrix(kOfKey).from(first));
      store(ofValues, stride_, keys, shape_.valueWidth, matrix(kOfValue).from(first));
    }
  }

  /// The terms that one block of queries has with the keys [first, end).
  void addGradients(int64_t block, int64_t first, int64_t end, float *ofKeys, float *ofValues) {
    startQueries(block);
    loadStatistics();
    if (first == 0)
      std::fill_n(sumColumns_, padded(shape_.keyWidth) * kQueries, 0.0F);
    else
      loadOwnRows(kOfQuery, shape_.keyWidth, spareRows_, sumColumns_);
    for (auto [key, last] = seenKeys(first, end); key < last; key += keys_) {
      if (!startKeys(key, last))
        continue;
      multiply({keys_, lanes_, shape_.valueWidth, valueRows_, stride_, 1, gradientColumns_,
                kQueries, ofScores_, kQueries, /*accumulates=*/false});
      for (int64_t lane = 0; lane < lanes_; lane += Lanes)
        pullBackSoftmax(lane);
      const int64_t place = (key - first) * stride_;
      multiply({keys_, shape_.valueWidth, queries_, scores_, kQueries, 1, gradientRows_, stride_,
                ofValues + place, stride_, /*accumulates=*/true});
      multiply({keys_, shape_.keyWidth, queries_, ofScores_, kQueries, 1, queryRows_, stride_,
                ofKeys + place, stride_, /*accumulates=*/true});
      multiply({shape_.keyWidth, lanes_, keys_, keyRows_, 1, stride_, ofScores_, kQueries,
                sumColumns_, kQueries, /*accumulates=*/true});
    }
    transpose(sumColumns_, kQueries, shape_.keyWidth, lanes_, spareRows_, stride_);
    store(spareRows_, stride_, queries_, shape_.keyWidth, matrix(kOfQuery).from(firstQuery_));
  }

  /// Also loads the output's gradient, whose product with the output is the weighted mean of the
  /// weights' gradients.
  void loadStatistics() {
    loadOwnRows(kOfOutput, shape_.valueWidth, gradientRows_, gradientColumns_);
    loadOwnRows(kOutput, shape_.valueWidth, spareRows_, sumColumns_);
    for (int64_t lane = 0; lane < lanes_; lane += Lanes) {
      Floats mean = 0;
      for (int64_t place = lane; place < shape_.valueWidth * kQueries; place += kQueries)
        mean += at(gradientColumns_ + place) * at(sumColumns_ + place);
      at(means_ + lane) = mean;
    }
    const Matrix statistics = matrix(kStatistics).from(firstQuery_);
    for (int64_t query = 0; query < lanes_; ++query) {
      shifts_[query] = query < queries_ ? statistics.at<float>(query, 0) : 0;
      factors_[query] = query < queries_ ? statistics.at<float>(query, 1) : 0;
    }
  }

  /// Turns scores into weights, and the weights' gradients into those of the unscaled products.
  void pullBackSoftmax(int64_t lane) {
    const Floats shift = at(shifts_ + lane), factor = at(factors_ + lane), mean = at(means_ + lane);
    float *const scores = scores_ + lane, *const gradients = ofScores_ + lane;
    const float scale = head_.scale;
    const bool drops = shape_.drops;
    Dropout dropout(*this, lane);
    for (int64_t place = 0, end = keys_ * kQueries; place < end; place += kQueries) {
      const Floats weight = S::exp(at(scores + place) - shift) * factor;
      const Floats kept = drops ? dropout.next() : Floats(1);
      at(scores + place) = weight * kept;
      at(gradients + place) = weight * (at(gradients + place) * kept - mean) * scale;
    }
  }

  const Head &head_;
  const AttentionShape shape_;
  const Band band_;
  const int64_t stride_;
  float *free_;
  /// The block at hand. `lanes_` is `queries_` with its padding.
  int64_t firstQuery_ = 0, queries_ = 0, lanes_ = 0, firstKey_ = 0, keys_ = 0;
  Labels queryPositions_, keyPositions_, querySegments_, keySegments_;

  // "Rows" have a query or a key in each row, and "columns" a query in each column.
  float *const scores_ = take(kKeys * kQueries), *const ofScores_ = take(kKeys * kQueries);
  float *const maskRows_ = take(kKeys * kQueries), *const maskColumns_ = take(kKeys * kQueries);
  float *const keyRows_ = take(kKeys * stride_), *const valueRows_ = take(kKeys * stride_);
  float *const queryRows_ = take(kQueries * stride_);
  float *const queryColumns_ = take(kQueries * stride_);
  float *const gradientRows_ = take(kQueries * stride_);
  float *const gradientColumns_ = take(kQueries * stride_);
  float *const spareRows_ = take(kQueries * stride_);
  /// Of the output, or of the queries' gradient.
  float *const sumColumns_ = take(kQueries * stride_);
  float *const shifts_ = take(kQueries), *const factors_ = take(kQueries);
  float *const means_ = take(kQueries);
};

} // namespace dtc::cpu
