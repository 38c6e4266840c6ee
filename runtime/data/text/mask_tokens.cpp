#include "runtime/data/text/mask_tokens.h"

#include <cmath>

namespace dtc::data {

Fields fieldsOfMasking(const transform::MaskTokens &step, int64_t length) {
  Fields fields = {{field::kLabels, {DType::I64, {length}}}};
  if (step.maxPredictions)
    for (const std::string &name : {field::kMaskedPositions, field::kMaskedLabels})
      fields[name] = {DType::I64, {*step.maxPredictions}};
  return fields;
}

void maskTokens(const transform::MaskTokens &step, Random random, const std::string &tokens,
                const std::vector<bool> &barred, Record &record) {
  // The label that cross-entropy ignores.
  constexpr int64_t kIgnored = -100;
  const std::span<int64_t> ids = record.get<int64_t>(tokens);
  auto isOrdinary = [&](size_t i) {
    return !barred[i] && std::ranges::count(step.special, ids[i]) == 0;
  };
  int64_t candidates = 0;
  for (size_t i = 0; i < ids.size(); ++i)
    candidates += isOrdinary(i) ? 1 : 0;
  int64_t wanted = std::llround(step.probability * static_cast<double>(candidates));
  wanted = std::min(std::max<int64_t>(wanted, step.probability > 0 ? 1 : 0),
                    step.maxPredictions.value_or(candidates));

  const std::span<int64_t> labels = record.make<int64_t>(field::kLabels, std::ssize(ids));
  std::vector<int64_t> positions;
  for (size_t i = 0; i < ids.size(); ++i) {
    labels[i] = kIgnored;
    if (!isOrdinary(i) || random.below(candidates--) >= wanted - std::ssize(positions))
      continue;
    positions.push_back(static_cast<int64_t>(i));
    labels[i] = ids[i];
    if (const double choice = random.uniform(); choice < 0.9)
      ids[i] = choice < 0.8 ? step.maskId : random.below(step.vocabularySize);
  }
  if (!step.maxPredictions)
    return;
  const auto listed = record.make<int64_t>(field::kMaskedPositions, *step.maxPredictions);
  const auto listedLabels = record.make<int64_t>(field::kMaskedLabels, *step.maxPredictions);
  for (size_t i = 0; i < listed.size(); ++i) {
    listed[i] = i < positions.size() ? positions[i] : 0;
    listedLabels[i] = i < positions.size() ? labels[positions[i]] : kIgnored;
  }
}

} // namespace dtc::data
