#include "runtime/comm/host_collectives.h"
#include "runtime/comm/reduce.h"
#include "test/unit/runtime/thread_ranks.h"
#include "test/unit/support/scratch.h"

#include <cmath>
#include <random>

namespace dtc::test {
namespace {

using Kind = fb::CollectiveKind;
using testing::ElementsAre;

/// Of widely different sizes, so that another order of summation would round differently.
std::vector<float> arenaOfRank(int rank, int64_t elements) {
  std::mt19937 random(rank);
  std::vector<float> arena(elements);
  for (float &value : arena)
    value = std::ldexp(static_cast<float>(random() % 2001) - 1000, static_cast<int>(random() % 20));
  return arena;
}

/// The definitions in plan.fbs, element by element.
std::vector<float> expectedArena(const fb::CollectiveT &collective, int rank, int ranks,
                                 int64_t elements) {
  std::vector<float> arena = arenaOfRank(rank, elements);
  const Kind kind = collective.kind;
  const bool sums = kind == Kind::AllReduce || kind == Kind::ReduceScatter;
  const bool scatters = kind == Kind::AllToAll || kind == Kind::ReduceScatter;
  for (int peer = 0; peer < ranks; ++peer) {
    const std::vector<float> theirs = arenaOfRank(peer, elements);
    for (const fb::Transfer &transfer : collective.transfers)
      for (int64_t i = 0, count = transfer.count(); i < count; ++i) {
        const float value =
            theirs[transfer.source().offset() / 4 + (scatters ? rank * count : 0) + i];
        float &target = arena[transfer.target().offset() / 4 + (sums ? 0 : peer * count) + i];
        target = sums && peer > 0 ? target + value : value;
      }
  }
  return arena;
}

void expectDefinition(Kind kind, int ranks, int64_t outboxBytes,
                      const std::vector<int64_t> &counts) {
  fb::CollectiveT collective{.kind = kind, .dtype = fb::DType::F32};
  int64_t elements = 0;
  for (int64_t count : counts) {
    const bool inPlace = kind == Kind::AllReduce && count % 2 == 1;
    const int64_t target = elements + (inPlace ? 0 : ranks * count);
    const int64_t sourceParts = kind == Kind::AllToAll || kind == Kind::ReduceScatter ? ranks : 1;
    const int64_t targetParts = kind == Kind::AllToAll || kind == Kind::AllGather ? ranks : 1;
    collective.transfers.emplace_back(fb::Buffer(4 * elements, 4 * count * sourceParts, 0),
                                      fb::Buffer(4 * target, 4 * count * targetParts, 0), count);
    elements += 2 * count * ranks + 1;
  }
  auto check = [&](Group &group) {
    std::vector<float> arena = arenaOfRank(group.rank(), elements);
    HostCollectives(group, {{ranks}})
        .run(collective, reinterpret_cast<std::byte *>(arena.data()), fb::Stream::Compute);
    EXPECT_TRUE(arena == expectedArena(collective, group.rank(), ranks, elements))
        << EnumNameCollectiveKind(kind) << " on rank " << group.rank() << " of " << ranks;
  };
  runOnThreadRanks(ranks, check, outboxBytes);
}

TEST(Collectives, MatchTheirDefinitionsBitForBit) {
  for (Kind kind : fb::EnumValuesCollectiveKind())
    for (int ranks = 1; ranks <= 5; ++ranks) {
      expectDefinition(kind, ranks, /*outboxBytes=*/200, {1, 0, 7, 64, 3});
      expectDefinition(kind, ranks, /*outboxBytes=*/1 << 16, {5, 20'001, 2});
    }
}

TEST(Collectives, StayOnTheirAxis) {
  runOnThreadRanks(6, [](Group &group) {
    HostCollectives collectives(group, {{2, 3}});
    auto gatherRanks = [&](int axis, int size) {
      std::vector<int32_t> arena(1 + size, group.rank());
      collectives.run({{},
                       Kind::AllGather,
                       axis,
                       fb::DType::I32,
                       {},
                       {{{0, 4, 0}, {4, int64_t{4} * size, 0}, 1}}},
                      reinterpret_cast<std::byte *>(arena.data()), fb::Stream::Compute);
      return std::vector(arena.begin() + 1, arena.end());
    };
    const int column = group.rank() % 3, rowStart = group.rank() - column;
    EXPECT_THAT(gatherRanks(0, 2), ElementsAre(column, column + 3));
    EXPECT_THAT(gatherRanks(1, 3), ElementsAre(rowStart, rowStart + 1, rowStart + 2));
  });
}

template <typename T>
T reduced(fb::DType dtype, fb::Reduction reduction, const std::vector<T> &values) {
  std::vector<const std::byte *> parts;
  parts.reserve(values.size());
  for (const T &value : values)
    parts.push_back(reinterpret_cast<const std::byte *>(&value));
  T result{};
  reduceParts(dtype, reduction, parts, 0, 1, reinterpret_cast<std::byte *>(&result));
  return result;
}

TEST(Reduce, HandlesEachKindOfElement) {
  using enum fb::Reduction;
  EXPECT_EQ(reduced<float>(fb::DType::F32, Max, {-3, -1, -2}), -1);
  EXPECT_EQ(reduced<double>(fb::DType::F64, Product, {0.1, 2, 3}), 0.1 * 2 * 3);
  EXPECT_TRUE(std::isnan(reduced<float>(fb::DType::F32, Max, {NAN, 1})));
  EXPECT_TRUE(std::isnan(reduced<float>(fb::DType::F32, Min, {1, NAN})));
  EXPECT_EQ(reduced<int64_t>(fb::DType::I64, Min, {INT64_MAX, INT64_MAX - 1}), INT64_MAX - 1);
  EXPECT_EQ(reduced<int8_t>(fb::DType::I8, Sum, {127, 1}), -128);
  EXPECT_EQ(reduced<uint8_t>(fb::DType::Bool, Sum, {1, 1}), 1);
  EXPECT_EQ(reduced<uint8_t>(fb::DType::Bool, Min, {1, 0}), 0);
  // 256 + 1 + 1 is 258 only if the sum is not rounded to bf16 on the way.
  EXPECT_EQ(reduced<uint16_t>(fb::DType::BF16, Sum, {0x4380, 0x3F80, 0x3F80}), 0x4381);
}

TEST(Group, GathersDataOfAnySizeAndVotes) {
  auto check = [](Group &group) {
    const std::vector<std::string> data = {"", std::string(100, 'a') + "z", "b"};
    EXPECT_EQ(group.gather(data[group.rank()]), data);
    EXPECT_TRUE(group.any(group.rank() == 2));
    EXPECT_FALSE(group.any(false));
  };
  runOnThreadRanks(3, check, /*outboxBytes=*/24);
}

} // namespace
} // namespace dtc::test
