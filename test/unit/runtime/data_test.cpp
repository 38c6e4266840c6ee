#include "runtime/data/examples.h"
#include "runtime/data/input_loader.h"
#include "runtime/data/permutation.h"
#include "support/safetensors.h"
#include "test/unit/runtime/plan_builder.h"
#include "test/unit/support/scratch.h"

#include <numeric>
#include <set>
#include <zlib.h>

namespace dtc::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::SizeIs;

/// Row r of the field "x", an i32[2], is {2r, 2r + 1}.
std::shared_ptr<Dataset> numberedRows(const Scratch &scratch, int64_t rows) {
  std::vector<int32_t> values(2 * rows);
  std::iota(values.begin(), values.end(), 0);
  SafetensorsWriter writer(scratch / "data", {{"x", {DType::I32, {rows, 2}}}});
  writer.write(values.data(), 8 * rows);
  writer.commit();
  return openDataset("arrays", scratch / "data");
}

std::vector<int64_t> trainingBatch(const Examples &examples, int64_t step,
                                   std::optional<int64_t> seed, int64_t size) {
  std::vector<int64_t> rows(size);
  examples.trainingBatch(step, seed, rows);
  return rows;
}

TEST(Permutation, VisitsEveryPositionOnce) {
  for (int64_t size : {1, 2, 7, 64, 65, 1000}) {
    const Permutation order(size, 3, 1);
    std::set<int64_t> seen;
    for (int64_t i = 0; i < size; ++i)
      seen.insert(order(i));
    EXPECT_THAT(seen, SizeIs(size));
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
}

TEST(Permutation, FavoursNoOrder) {
  std::map<std::pair<int64_t, int64_t>, int> counts;
  for (int epoch = 0; epoch < 6000; ++epoch)
    ++counts[{Permutation(3, 0, epoch)(0), Permutation(3, 0, epoch)(1)}];
  ASSERT_THAT(counts, SizeIs(6));
  for (const auto &[order, count] : counts)
    EXPECT_NEAR(count, 1000, 120); // Four standard deviations.
}

TEST(Examples, AnEpochDropsWhatDoesNotFillABatch) {
  const Scratch scratch;
  const Examples examples(numberedRows(scratch, 7));
  EXPECT_THAT(trainingBatch(examples, 2, std::nullopt, 3), ElementsAre(3, 4, 5));
  EXPECT_THAT(trainingBatch(examples, 3, std::nullopt, 3), ElementsAre(0, 1, 2));
}

TEST(Examples, TheOrderFollowsSeedAndEpoch) {
  const Scratch scratch;
  const Examples examples(numberedRows(scratch, 20));
  EXPECT_EQ(trainingBatch(examples, 1, 5, 20), trainingBatch(examples, 1, 5, 20));
  EXPECT_NE(trainingBatch(examples, 1, 5, 20), trainingBatch(examples, 1, 6, 20));
  EXPECT_NE(trainingBatch(examples, 1, 5, 20), trainingBatch(examples, 2, 5, 20));
}

TEST(Examples, TheLastEvaluationBatchIsFilledButCountsItsRealRows) {
  const Scratch scratch;
  std::vector<int64_t> rows(4);
  EXPECT_EQ(Examples(numberedRows(scratch, 6)).evaluationBatch(4, rows), 2);
  EXPECT_THAT(rows, ElementsAre(4, 5, 5, 5));
}

TEST(InputLoader, ReadsOneRanksRowsAndConvertsThem) {
  const Scratch scratch;
  const auto dataset = numberedRows(scratch, 9);
  PlanBuilder builder({2});
  const fb::TensorT &input =
      builder.addTensor(builder.plan.train->inputs, "x", {DType::I64, {3, 2}}, {split(0, 0, 3)});
  std::vector<int64_t> local(4);
  InputLoader(input, {{2}}, 1, *dataset, "x")
      .load(std::vector<int64_t>{8, 1, 5}, reinterpret_cast<std::byte *>(local.data()));
  EXPECT_THAT(local, ElementsAre(10, 11, /*padding*/ 16, 17));
}

TEST(InputLoader, RefusesAFieldThatDoesNotFit) {
  const Scratch scratch;
  const auto dataset = numberedRows(scratch, 2);
  auto load = [&](const TensorSpec &spec, const char *field) {
    return [&dataset, spec, field] {
      PlanBuilder builder;
      InputLoader(builder.addTensor(builder.plan.train->inputs, "in", spec), {{1}}, 0, *dataset,
                  field);
    };
  };
  EXPECT_THAT(load({DType::I32, {1, 2}}, "y"), refuses("data: field 'y'", "only 'x'"));
  EXPECT_THAT(load({DType::I32, {1, 3}}, "x"), refuses("i32[2]", "i32[3]"));
  EXPECT_THAT(load({DType::U8, {1, 2}}, "x"), refuses("could change values"));
}

class Idx : public testing::Test {
protected:
  std::string gzipped(const std::string &contents) const {
    gzFile file = gzopen((scratch / "gz").c_str(), "wb");
    gzwrite(file, contents.data(), contents.size());
    gzclose(file);
    return contentsOf(scratch / "gz");
  }

  std::unique_ptr<Dataset> open(const std::string &imageBytes,
                                const std::string &labelBytes) const {
    scratch.write("t-labels-idx1-ubyte", labelBytes);
    auto dataset = openDataset("idx", scratch.write("t-images-idx3-ubyte", imageBytes));
    dataset->prepare("image");
    dataset->prepare("label");
    return dataset;
  }

  Scratch scratch;
  // Two images of 1 x 2.
  std::string images = "\0\0\x08\x03\0\0\0\2\0\0\0\1\0\0\0\2\0\1\x33\xFF"s;
  std::string labels = "\0\0\x08\x01\0\0\0\2\4\7"s;
};

TEST_F(Idx, ReadsPlainAndGzippedFiles) {
  for (const std::string &stored : {images, gzipped(images)}) {
    const auto dataset = open(stored, labels);
    EXPECT_EQ(dataset->description().fields.at("image").str(), "f32[1,1,2]");
    std::vector<float> pixels(2);
    int64_t label = 0;
    dataset->read("image", 1, reinterpret_cast<std::byte *>(pixels.data()));
    dataset->read("label", 1, reinterpret_cast<std::byte *>(&label));
    EXPECT_THAT(pixels, ElementsAre(0.2F, 1.0F));
    EXPECT_EQ(label, 7);
  }
}

TEST_F(Idx, RefusesAFileCutAnywhere) {
  for (const std::string &stored : {images, gzipped(images)})
    for (size_t size = 0; size < stored.size(); ++size)
      ASSERT_THAT([&] { open(stored.substr(0, size), labels); },
                  refuses("t-images-idx3-ubyte: ", "truncated"))
          << size;
}

TEST_F(Idx, RefusesLabelsThatDoNotBelong) {
  EXPECT_THAT([&] { open(images, "\0\0\x08\x01\0\0\0\1\4"s); }, refuses("1 labels", "2 images"));
  EXPECT_THAT([&] { open(images, images); }, refuses("t-labels-idx1-ubyte: byte 2"));
}

} // namespace
} // namespace dtc::test
