#include "runtime/data/catalog.h"
#include "runtime/data/input_loader.h"
#include "runtime/data/permutation.h"
#include "test/unit/runtime/plan_builder.h"
#include "test/unit/support/scratch.h"

#include <numeric>
#include <set>
#include <zlib.h>

namespace dtc::test {
namespace {

using namespace data;
using namespace std::string_literals;
using testing::ElementsAre;
using testing::SizeIs;

std::vector<int64_t> trainingBatch(const Examples &examples, int64_t step,
                                   std::optional<int64_t> seed, int64_t size) {
  std::vector<int64_t> rows(size);
  examples.trainingBatch(step - 1, seed, rows);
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
  const Examples examples(7);
  EXPECT_THAT(trainingBatch(examples, 2, std::nullopt, 3), ElementsAre(3, 4, 5));
  EXPECT_THAT(trainingBatch(examples, 3, std::nullopt, 3), ElementsAre(0, 1, 2));
}

TEST(Examples, TheOrderFollowsSeedAndEpoch) {
  const Examples examples(20);
  EXPECT_EQ(trainingBatch(examples, 1, 5, 20), trainingBatch(examples, 1, 5, 20));
  EXPECT_NE(trainingBatch(examples, 1, 5, 20), trainingBatch(examples, 1, 6, 20));
  EXPECT_NE(trainingBatch(examples, 1, 5, 20), trainingBatch(examples, 2, 5, 20));
}

TEST(Examples, TheLastEvaluationBatchIsFilledButCountsItsRealRows) {
  std::vector<int64_t> rows(4);
  EXPECT_EQ(Examples(6).evaluationBatch(1, rows), 2);
  EXPECT_THAT(rows, ElementsAre(4, 5, 5, 5));
}

TEST(Examples, HoldingOutPartsTheRowsAndKeepsTheirOrder) {
  for (int64_t rows = 2; rows < 40; ++rows) {
    for (int64_t count = 1; count < rows; ++count) {
      Examples kept(rows);
      const Examples held = kept.holdOut(count);
      ASSERT_EQ(held.size(), count);
      std::vector<int64_t> all, expected(rows);
      for (const Examples &part : {kept, held})
        for (int64_t i = 0; i < part.size(); ++i)
          all.push_back(part.rowAt(i));
      std::inplace_merge(all.begin(), all.end() - count, all.end());
      std::iota(expected.begin(), expected.end(), 0);
      ASSERT_EQ(all, expected) << count;
    }
  }
}

TEST(InputLoader, PlacesOneRanksRowsAndConvertsThem) {
  PlanBuilder builder({2});
  const fb::TensorT &input =
      builder.addTensor(trainOf(builder.plan).inputs, "x", {DType::I64, {3, 2}}, {split(0, 0, 3)});
  const InputLoader loader(input, {{2}}, 1, /*batchSize=*/3, "x", {DType::I32, {2}});
  EXPECT_THAT(loader.batchRows(), ElementsAre(2, /*padding*/ 2));
  const std::vector<int32_t> example = {10, 11};
  std::vector<int64_t> local(4);
  loader.place(2, std::as_bytes(std::span(example)), reinterpret_cast<std::byte *>(local.data()));
  EXPECT_THAT(local, ElementsAre(10, 11, 10, 11));
}

class Idx : public testing::Test {
protected:
  std::string gzipped(const std::string &contents) const {
    gzFile file = gzopen((scratch / "gz").c_str(), "wb");
    gzwrite(file, contents.data(), contents.size());
    gzclose(file);
    return contentsOf(scratch / "gz");
  }

  /// Returns the second example.
  Record open(const std::string &imageBytes, const std::string &labelBytes) const {
    scratch.write("t-labels-idx1-ubyte", labelBytes);
    scratch.write("t-images-idx3-ubyte", imageBytes);
    const Recipe recipe = Recipe::parse(
        "model.source = 'm.dt'\ndata = {format = 'idx', train = 't-images-idx3-ubyte'}",
        scratch / "recipe.toml");
    Catalog catalog(recipe.data, {.seed = recipe.seed});
    Pipeline pipeline = catalog.pipeline(Split::Training);
    pipeline.prepare({"image", "label"});
    Record record;
    pipeline.make(1, Random(0), record);
    return record;
  }

  Scratch scratch;
  // Two images of 1 x 2.
  std::string images = "\0\0\x08\x03\0\0\0\2\0\0\0\1\0\0\0\2\0\1\x33\xFF"s;
  std::string labels = "\0\0\x08\x01\0\0\0\2\4\7"s;
};

TEST_F(Idx, ReadsPlainAndGzippedFiles) {
  for (const std::string &stored : {images, gzipped(images)}) {
    Record record = open(stored, labels);
    const std::span<float> pixels = record.get<float>("image");
    EXPECT_THAT(std::vector(pixels.begin(), pixels.end()), ElementsAre(0.2F, 1.0F));
    EXPECT_EQ(record.get<int64_t>("label")[0], 7);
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
