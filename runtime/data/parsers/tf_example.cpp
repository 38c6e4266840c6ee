#include "runtime/data/parsers/tf_example.h"

#include "runtime/data/damage.h"

#include <protozero/pbf_reader.hpp>

namespace dtc::data {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// Field numbers, from example.proto and feature.proto.
constexpr uint32_t kFeatures = 1, kEntry = 1, kEntryKey = 1, kEntryValue = 2;
constexpr uint32_t kBytesList = 1, kInt64List = 3, kListValue = 1;

/// Each occurrence of a field that is a string or a message.
std::vector<std::string_view> fieldsOf(std::string_view message, uint32_t number) {
  std::vector<std::string_view> fields;
  for (pbf_reader reader(message.data(), message.size());
       reader.next(number, pbf_wire_type::length_delimited);) {
    const protozero::data_view view = reader.get_view();
    fields.emplace_back(view.data(), view.size());
  }
  return fields;
}

void addIntegers(std::string_view list, std::vector<int64_t> &integers) {
  for (pbf_reader reader(list.data(), list.size()); reader.next(kListValue);) {
    if (reader.wire_type() == pbf_wire_type::varint)
      integers.push_back(reader.get_int64());
    else if (reader.wire_type() != pbf_wire_type::length_delimited)
      reader.skip();
    else
      for (const int64_t value : reader.get_packed_int64())
        integers.push_back(value);
  }
}

Feature parseFeature(std::string_view entry) {
  Feature feature;
  for (const std::string_view value : fieldsOf(entry, kEntryValue)) {
    for (const std::string_view list : fieldsOf(value, kBytesList))
      for (const std::string_view string : fieldsOf(list, kListValue))
        feature.strings.push_back(string);
    for (const std::string_view list : fieldsOf(value, kInt64List))
      addIntegers(list, feature.integers);
  }
  return feature;
}

} // namespace

std::map<std::string_view, Feature> parseExample(std::string_view message) {
  std::map<std::string_view, Feature> features;
  try {
    for (const std::string_view entries : fieldsOf(message, kFeatures))
      for (const std::string_view entry : fieldsOf(entries, kEntry))
        if (const std::vector<std::string_view> keys = fieldsOf(entry, kEntryKey); !keys.empty())
          features[keys.back()] = parseFeature(entry);
  } catch (const protozero::exception &) {
    throw Damage("it is not a tf.train.Example");
  }
  return features;
}

} // namespace dtc::data
