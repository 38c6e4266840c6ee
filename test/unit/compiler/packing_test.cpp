#include "compiler/buffers/packing.h"
#include "test/unit/compiler/graph_test_support.h"

namespace dtc::test {
namespace {

TEST(Packing, ReusesWhatIsFreeAndTakesTheTightestGap) {
  // The first and third are dead when the last is born, which leaves gaps of 8 at 0 and 4 at 14.
  std::vector<LiveRange> buffers = {{8, 0, 1}, {6, 0, 3}, {4, 0, 1}, {4, 0, 3}, {3, 2, 3}};
  EXPECT_EQ(pack(buffers), 22);
  EXPECT_EQ(buffers.back().offset, 14);
}

TEST(Packing, TriesOtherOrdersWhereTheLargestFirstLeavesHoles) {
  // By size, the two of 3 both take offset 0, and the two between them need 2 each above that.
  std::vector<LiveRange> buffers = {{3, 0, 0}, {2, 0, 1}, {2, 1, 2}, {3, 2, 2}};
  EXPECT_EQ(mostLiveBytes(buffers), 5);
  EXPECT_EQ(pack(buffers), 5);
}

TEST(Packing, NeverOverlapsBuffersThatLiveTogether) {
  Random random(0);
  // About as much is live at all times, which no order packs well, so these get the local search
  // too.
  std::vector<LiveRange> buffers;
  for (int64_t lane = 0; lane < 10; ++lane)
    for (int64_t first = 0; first < 100; first = buffers.back().last + 1)
      buffers.push_back({64 * random.between(50, 100), first, first + random.below(10)});
  int64_t total = pack(buffers);
  for (const LiveRange &a : buffers) {
    EXPECT_TRUE(a.offset >= 0 && a.offset % 64 == 0);
    EXPECT_LE(a.offset + a.bytes, total);
    for (const LiveRange &b : buffers)
      EXPECT_TRUE(&a == &b || a.last < b.first || b.last < a.first ||
                  a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
  }
}

} // namespace
} // namespace dtc::test
