#include "runtime/data/parsers/tf_example.h"

#include "runtime/data/damage.h"

namespace dtc::data {
namespace {

[[noreturn]] void fail() { throw Damage("it is not a tf.train.Example"); }

uint64_t takeVarint(std::string_view &bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7F) << shift;
    if (byte < 0x80)
      return value;
  }
  fail();
}

struct Field {
  uint64_t number = 0;
  /// A varint stays encoded, so it reads like a packed list of one.
  std::string_view bytes;
};

Field takeField(std::string_view &message) {
  enum WireType : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };
  const uint64_t tag = takeVarint(message);
  uint64_t length = 0;
  switch (tag & 7) {
  case Varint: {
    std::string_view rest = message;
    takeVarint(rest);
    length = message.size() - rest.size();
    break;
  }
  case Fixed64:
    length = 8;
    break;
  case Delimited:
    length = takeVarint(message);
    break;
  case Fixed32:
    length = 4;
    break;
  default:
    fail();
  }
  if (length > message.size())
    fail();
  const Field field{tag >> 3, message.substr(0, length)};
  message.remove_prefix(length);
  return field;
}

std::optional<std::string_view> firstField(std::string_view message, uint64_t number) {
  while (!message.empty())
    if (const Field field = takeField(message); field.number == number)
      return field.bytes;
  return std::nullopt;
}

Feature parseFeature(std::string_view message) {
  constexpr uint64_t kBytesList = 1, kInt64List = 3, kValue = 1;
  Feature feature{firstField(firstField(message, kBytesList).value_or(""), kValue)};
  if (auto integers = firstField(firstField(message, kInt64List).value_or(""), kValue);
      integers && !integers->empty())
    feature.integer = static_cast<int64_t>(takeVarint(*integers));
  return feature;
}

} // namespace

std::map<std::string_view, Feature> parseExample(std::string_view message) {
  constexpr uint64_t kFeatures = 1, kEntry = 1, kKey = 1, kValue = 2;
  std::map<std::string_view, Feature> features;
  for (std::string_view entries = firstField(message, kFeatures).value_or(""); !entries.empty();)
    if (const Field entry = takeField(entries); entry.number == kEntry)
      features[firstField(entry.bytes, kKey).value_or("")] =
          parseFeature(firstField(entry.bytes, kValue).value_or(""));
  return features;
}

} // namespace dtc::data
