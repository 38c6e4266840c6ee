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

  AttentionBlocks(const Head &head, float *scratch)
      : head_(head), shape_(head.shape), stride_(head.featureStride()), free_(scratch) {}

  float *take(int64_t floats) { return std::exchange(free_, free_ + floats); }
  const Matrix &matrix(AttentionBuffer::Role role) const { return head_.matrices[role]; }

  //===--- Both passes ---===//

  void startQueries(int64_t block) {
    firstQuery_ = head_.firstQuery(block);
    queries_ = head_.firstQuery(block + 1) - firstQuery_;
    lanes_ = padded(queries_);
    loadOwnRows(kQuery, shape_.keyWidth, queryRows_, queryColumns_);
  }

  void loadOwnRows(AttentionBuffer::Role role, int64_t width, float *rows, float *columns) const {
    load(matrix(role).from(firstQuery_), queries_, width, rows, stride_);
    std::fill(rows + queries_ * stride_, rows + lanes_ * stride_, 0.0F);
    transpose(rows, stride_, lanes_, width, columns, kQueries);
  }

  /// The end of the keys below `end` that the queries see.
  int64_t seenKeys(int64_t end) const {
    return shape_.isCausal ? std::min(end, firstQuery_ + queries_) : end;
  }

  /// Takes the next of the even blocks that reach to `end`, and scores it. False if it is masked.
  bool startKeys(int64_t first, int64_t end) {
    const int64_t blocks = (end - first + kKeys - 1) / kKeys;
    firstKey_ = first;
    keys_ = (end - first + blocks - 1) / blocks;
    if (shape_.mask && !loadMask())
      return false;
    load(matrix(kKey).from(firstKey_), keys_, shape_.keyWidth, keyRows_, stride_);
    load(matrix(kValue).from(firstKey_), keys_, shape_.valueWidth, valueRows_, stride_);
    multiply({keys_, lanes_, shape_.keyWidth, keyRows_, stride_, 1, queryColumns_, kQueries,
              scores_, kQueries, /*accumulates=*/false});
    const bool isShared = matrix(kMask).rowStride == 0;
    for (int64_t key = 0; key < keys_; ++key) {
      const int64_t blind = shape_.isCausal ? firstKey_ + key - firstQuery_ : 0;
      for (int64_t lane = 0; lane < lanes_; lane += Lanes) {
        Floats score = at(scores_ + key * kQueries + lane) * head_.scale;
        if (shape_.mask)
          score += isShared ? Floats(maskRows_[key]) : at(maskColumns_ + key * kQueries + lane);
        if (lane < blind)
          score = S::laneNumbers() < static_cast<float>(blind - lane) ? Floats(-kInfinity) : score;
        at(scores_ + key * kQueries + lane) = score;
      }
    }
    return true;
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
    for (int64_t key = 0, end = seenKeys(shape_.keys); key < end; key += keys_) {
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
        if (!shape_.isCausal || first < head_.firstQuery(block + 1))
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
    for (int64_t key = first; key < seenKeys(end); key += keys_) {
      if (!startKeys(key, seenKeys(end)))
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
  const int64_t stride_;
  float *free_;
  /// The block at hand. `lanes_` is `queries_` with its padding.
  int64_t firstQuery_ = 0, queries_ = 0, lanes_ = 0, firstKey_ = 0, keys_ = 0;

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
