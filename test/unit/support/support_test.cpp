#include "formats/weights/safetensors.h"
#include "support/convert.h"
#include "support/nearest_name.h"
#include "support/outcome.h"
#include "support/text.h"
#include "test/unit/support/scratch.h"

#include <bit>
#include <cmath>
#include <limits>

namespace dtc::test {
namespace {

using testing::ElementsAre;

template <typename To, typename From>
To converted(DType from, From value, DType to) {
  To result{};
  convertElements(from, &value, to, &result, 1);
  return result;
}

TEST(Convert, EverySixteenBitFloatSurvivesATripThroughF32) {
  for (DType dtype : {DType::F16, DType::BF16})
    for (int bits = 0; bits <= 0xFFFF; ++bits) {
      const auto wide = converted<float>(dtype, static_cast<uint16_t>(bits), DType::F32);
      if (!std::isnan(wide))
        ASSERT_EQ(converted<uint16_t>(DType::F32, wide, dtype), bits) << nameOf(dtype);
    }
}

TEST(Convert, RoundsTiesToEvenAndOverflowsToInfinity) {
  EXPECT_EQ(converted<uint16_t>(DType::F32, 1.0F, DType::F16), 0x3C00);
  EXPECT_EQ(converted<uint16_t>(DType::F32, 1 + 0x1p-11F, DType::F16), 0x3C00);
  EXPECT_EQ(converted<uint16_t>(DType::F32, 1 + 0x3p-11F, DType::F16), 0x3C02);
  EXPECT_EQ(converted<uint16_t>(DType::F32, 65520.0F, DType::F16), 0x7C00);
  EXPECT_EQ(converted<uint16_t>(DType::F32, -1 - 0x3p-8F, DType::BF16), 0xBF82);
}

TEST(Convert, VectorsRoundAsSingleElementsDo) {
  // The ties of both types, and their neighbours. The count is no multiple of a vector.
  std::vector<float> floats = {1};
  for (uint32_t high = 0; high < 1 << 20; ++high)
    for (uint32_t low : {0, 1, 0xFFF})
      floats.push_back(std::bit_cast<float>(high << 12 | low));
  const int64_t count = std::ssize(floats);
  for (DType dtype : {DType::F16, DType::BF16}) {
    std::vector<uint16_t> dense(count), spaced(2 * count);
    convertElements(DType::F32, floats.data(), dtype, dense.data(), count);
    convertElements(DType::F32, floats.data(), dtype, spaced.data(), count, 1, 2);
    for (int64_t i = 0; i < count; ++i)
      if (dense[i] != spaced[2 * i])
        ASSERT_TRUE(std::isnan(floats[i]) &&
                    std::isnan(converted<float>(dtype, dense[i], DType::F32)))
            << floats[i];
  }
}

TEST(Convert, FloatsSaturateAsIntegers) {
  EXPECT_EQ(converted<int8_t>(DType::F32, 300.0F, DType::I8), 127);
  EXPECT_EQ(converted<int64_t>(DType::F64, -1e300, DType::I64),
            std::numeric_limits<int64_t>::min());
  EXPECT_EQ(converted<int32_t>(DType::F32, NAN, DType::I32), 0);
}

TEST(Convert, FollowsStrides) {
  const std::vector<uint8_t> source = {1, 0, 2, 0, 3};
  std::vector<float> target(7, -1);
  convertElements(DType::U8, source.data(), DType::F32, target.data(), 3, 2, 3);
  EXPECT_THAT(target, ElementsAre(1, -1, -1, 2, -1, -1, 3));
}

TEST(Convert, KnowsWhatIsLossless) {
  EXPECT_TRUE(isLossless(DType::U8, DType::F32));
  EXPECT_TRUE(isLossless(DType::I32, DType::I64));
  EXPECT_FALSE(isLossless(DType::I32, DType::F32));
  EXPECT_FALSE(isLossless(DType::I8, DType::U8));
  EXPECT_FALSE(isLossless(DType::F16, DType::BF16));
}

TEST(File, AnUncommittedWriteLeavesTheOldFileAndNothingElse) {
  const Scratch scratch;
  const std::string path = scratch.write("file", "old");
  AtomicFile(path).write("new");
  EXPECT_EQ(contentsOf(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.path()), {}), 1);
}

TEST(File, NamesWhatCannotBeRead) {
  const Scratch scratch;
  EXPECT_THAT([&] { InputFile(scratch / "absent"); }, refuses("absent: cannot open"));
  EXPECT_THAT([&] { InputFile(scratch.path()); }, refuses("is a folder"));
  const InputFile file(scratch.write("short", "abc"));
  EXPECT_THAT([&] { file.read(2, 2); }, refuses("short: byte 3", "truncated"));
}

TEST(File, TextLosesItsMarkAndItsCarriageReturns) {
  const Scratch scratch;
  EXPECT_EQ(readTextFile(scratch.write("a", "\xEF\xBB\xBFx\r\ny\rz\n")), "x\ny\nz\n");
  EXPECT_THAT([&] { readTextFile(scratch.write("b", "\xFF\xFEx")); }, refuses("not UTF-8"));
  EXPECT_EQ(readTextFile(scratch.write("c", "\xFF\xFE\xAC\x20")), "€");
}

std::string writeSample(const Scratch &scratch) {
  const std::vector<int32_t> values = {1, 2, 3, 4, 5, 6, 7};
  SafetensorsWriter writer(scratch / "t", {{"z", {DType::I32, {2, 3}}}, {"a", {DType::I32, {}}}});
  writer.write(values.data(), 28);
  writer.commit();
  EXPECT_EQ(writer.checksum(), checksumOf(InputFile(scratch / "t")));
  return scratch / "t";
}

TEST(Safetensors, ReadsWhatWasWritten) {
  const Scratch scratch;
  const InputFile file(writeSample(scratch));
  const auto tensors = readSafetensorsHeader(file);
  EXPECT_EQ(tensors.at("z").spec.str(), "i32[2,3]");
  int32_t last = 0;
  file.read(tensors.at("a").offset, sizeof last, &last);
  EXPECT_EQ(last, 7);
}

TEST(Safetensors, RefusesAFileCutAnywhere) {
  const Scratch scratch;
  const std::string path = writeSample(scratch);
  for (int64_t size = InputFile(path).size() - 1; size >= 0; --size) {
    std::filesystem::resize_file(path, size);
    ASSERT_THAT([&] { readSafetensorsHeader(InputFile(path)); }, refuses(path)) << size;
  }
}

TEST(Safetensors, RefusesHeadersThatLie) {
  const Scratch scratch;
  auto read = [&](const std::string &header) {
    const std::string length = static_cast<char>(header.size()) + std::string(7, '\0');
    return [path = scratch.write("t", length + header + "1234")] {
      readSafetensorsHeader(InputFile(path));
    };
  };
  EXPECT_THAT(read(R"({"w":{"dtype":"F32","shape":[2],"data_offsets":[0,4]}})"),
              refuses("tensor 'w'", "f32[2] does not match"));
  EXPECT_THAT(read(R"({"w":{"dtype":"C64","shape":[1],"data_offsets":[0,4]}})"), refuses("C64"));
  EXPECT_THAT(read(R"({"w":{"dtype":"U8","shape":[3],"data_offsets":[1,4]}})"), refuses("starts"));
  EXPECT_THAT(read(R"({"w":{"dtype":"U8","shape":[-4],"data_offsets":[0,4]}})"), refuses("valid"));
}

TEST(NearestName, SuggestsOnlyWhatIsClose) {
  const std::vector<std::string> known = {"batch_size", "shuffle", "train"};
  EXPECT_EQ(didYouMean("bacth_size", known), "; did you mean 'batch_size'?");
  EXPECT_EQ(didYouMean("optimizer", known), "");
}

TEST(Outcome, GivesEachKindOfErrorItsStatus) {
  EXPECT_EQ(Outcome::of(InputError("x")).status, ExitStatus::BadInput);
  EXPECT_EQ(Outcome::of(RunError("x")).status, ExitStatus::Failed);
  EXPECT_EQ(Outcome::of(std::bad_alloc()).error, "out of memory");
  EXPECT_EQ(Outcome::of(std::out_of_range("x")).error, "internal fault in dtc: x");
}

TEST(Text, FormatsQuantities) {
  EXPECT_EQ(formatBytes(1023), "1023 B");
  EXPECT_EQ(formatBytes(1536), "1.5 KiB");
  EXPECT_EQ(formatBytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(formatCount(124'439'808), "124.4 M");
  EXPECT_EQ(formatDuration(59.6), "1:00");
  EXPECT_EQ(formatDuration(3727), "1:02:07");
}

} // namespace
} // namespace dtc::test
