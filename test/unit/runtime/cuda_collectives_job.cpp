// A test on four simulated GPUs: every collective of the schema gives what it gives on the CPU.
#include "runtime/launch/job.h"
#include "support/error.h"
#include "test/unit/runtime/twin_plans.h"

namespace dtc::test {
namespace {

using Kind = fb::CollectiveKind;

const std::vector<int64_t> kMesh = {2, 1, 2};

void addCollective(TwinPlans &twins, Kind kind, int axis, DType dtype, fb::Reduction reduction) {
  fb::CollectiveT collective{{}, kind, axis, toPlanType(dtype), reduction};
  const int64_t sources = kind == Kind::ReduceScatter || kind == Kind::AllToAll ? kMesh[axis] : 1;
  const int64_t targets = kind == Kind::AllGather || kind == Kind::AllToAll ? kMesh[axis] : 1;
  for (int64_t count : {5, 0, 8}) {
    const fb::Span source = twins.addBuffer(dtype, count * sources);
    const bool isInPlace = kind == Kind::AllReduce && count == 8;
    const fb::Span target = isInPlace ? source : twins.addBuffer(dtype, count * targets);
    collective.transfers.emplace_back(toBuffer(source), toBuffer(target), count);
  }
  add(trainOf(twins.plan).commands, collective);
  trainOf(twins.plan).commands.back()->stream = fb::Stream::Communication;
}

void compareWithTheCpu(Group &ranks) {
  TwinPlans twins(kMesh);
  for (fb::DType each : fb::EnumValuesDType())
    for (int axis = 0; axis < std::ssize(kMesh); ++axis) {
      const DType dtype = toDType(each);
      for (Kind kind : {Kind::AllGather, Kind::AllToAll})
        addCollective(twins, kind, axis, dtype, {});
      for (Kind kind : {Kind::AllReduce, Kind::ReduceScatter})
        for (fb::Reduction reduction : fb::EnumValuesReduction())
          if (dtype != DType::I16)
            addCollective(twins, kind, axis, dtype, reduction);
    }
  const auto expected = twins.run(ranks);
  twins.retarget();
  const auto found = twins.run(ranks);
  for (size_t i = 0; i < expected.size(); ++i)
    if (found[i] != expected[i])
      throw RunError("buffer {} differs from the CPU's", i % twins.plan.state.size());
}

void expectRefusalOfI16(Group &ranks) {
  TwinPlans twins(kMesh);
  addCollective(twins, Kind::AllReduce, 0, DType::I16, {});
  twins.retarget();
  try {
    twins.run(ranks);
  } catch (const InputError &error) {
    if (std::string_view(error.what()).starts_with("plan: NCCL cannot reduce values of i16"))
      return;
    throw;
  }
  throw RunError("a sum of i16 was not refused");
}

} // namespace
} // namespace dtc::test

int main() {
  return dtc::runJob(
      {}, [] { return dtc::Mesh{dtc::test::kMesh}.ranks(); },
      [](const dtc::Rank &rank) {
        dtc::test::compareWithTheCpu(rank.ranks);
        dtc::test::expectRefusalOfI16(rank.ranks);
        return dtc::ExitStatus::Done;
      });
}
