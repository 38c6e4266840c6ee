// Each stream has a clock. A kernel is bound by its arithmetic or by its memory traffic, and a
// collective goes around a ring.
#include "report/cost/estimate.h"

#include "formats/plan/programs.h"
#include "formats/plan/shard.h"
#include "report/cost/work.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

namespace dtc {
namespace {

/// The shares of the peak rates that good kernels and libraries reach.
constexpr double kArithmeticShare = 0.7, kMemoryShare = 0.8, kLinkShare = 0.75;

class Simulation {
public:
  Simulation(const fb::PlanT &plan, const Hardware &hardware, bool takesBranches)
      : plan_(plan), hardware_(hardware), device_(hardware.device), mesh_(Mesh::of(plan)),
        takesBranches_(takesBranches) {}

  StepEstimate run(const InlinedProgram &program) {
    play(program.commands());
    for (const Moment &clock : clocks_)
      advance(fb::Stream::Compute, clock);
    timeline.seconds = estimate_.seconds = clockOf(fb::Stream::Compute).time;
    return estimate_;
  }

  Timeline timeline;

private:
  /// A time, and the stream whose work led up to it.
  struct Moment {
    double time = 0;
    fb::Stream cause = fb::Stream::Compute;
  };

  Moment &clockOf(fb::Stream stream) { return clocks_.at(static_cast<size_t>(stream)); }

  void advance(fb::Stream stream, Moment until) {
    Moment &clock = clockOf(stream);
    if (until.time <= clock.time)
      return;
    if (stream == fb::Stream::Compute)
      (until.cause == fb::Stream::Communication ? estimate_.exposedCommunication
                                                : estimate_.exposedOffload) +=
          until.time - clock.time;
    clock = until;
  }

  void occupy(fb::Stream stream, fb::Stream cause, double seconds) {
    const Moment end = {clockOf(stream).time + seconds, cause};
    timeline.runs.push_back({playing_, clockOf(stream).time, end.time});
    if (cause != fb::Stream::Compute)
      return advance(stream, end);
    estimate_.compute += seconds;
    clockOf(stream) = end;
  }

  void play(const Commands &commands) {
    for (const auto &command : commands) {
      const fb::ActionUnion &action = command->action;
      const fb::Stream stream = command->stream;
      playing_ = command.get();
      if (const auto *launch = action.AsLaunch())
        occupy(stream, fb::Stream::Compute,
               secondsOf(*command, arithmeticRateOf(*plan_.kernels[launch->kernel], device_)));
      else if (action.AsCopy())
        occupy(stream, fb::Stream::Compute, secondsOf(*command, device_.f32));
      else if (const auto *collective = action.AsCollective())
        communicate(*collective, stream);
      else if (const auto *swapIn = action.AsSwapIn())
        offload(swapIn->target.bytes(), stream);
      else if (const auto *swapOut = action.AsSwapOut())
        offload(swapOut->source.bytes(), stream);
      else if (const auto *signal = action.AsSignal())
        events_[signal->event] = clockOf(stream);
      else if (const auto *wait = action.AsWait())
        advance(stream, events_[wait->event]);
      else if (const auto *repeat = action.AsRepeat())
        playRepeatedly(*repeat);
      else if (const auto *branch = action.AsIf(); branch && takesBranches_)
        play(branch->body);
    }
  }

  /// Plays one iteration, and takes the others to be like it.
  void playRepeatedly(const fb::RepeatT &repeat) {
    if (repeat.count == 0)
      return;
    const StepEstimate before = estimate_;
    const double start = clockOf(fb::Stream::Compute).time, more = real(repeat.count - 1);
    const size_t firstRun = timeline.runs.size();
    play(repeat.body);
    const double period = clockOf(fb::Stream::Compute).time - start;
    timeline.loops.push_back({firstRun, timeline.runs.size(), repeat.count, start, period});
    for (Moment &clock : clocks_)
      clock.time += period * more;
    using E = StepEstimate;
    for (double E::*figure : {&E::compute, &E::exposedCommunication, &E::exposedOffload,
                              &E::communication, &E::bytesSent, &E::bytesOffloaded})
      estimate_.*figure += (estimate_.*figure - before.*figure) * more;
  }

  static double real(int64_t count) { return static_cast<double>(count); }

  double secondsOf(const fb::CommandT &command, double arithmeticRate) const {
    const double bytes = real(Work::of(command, plan_).bytes);
    return device_.launch() + std::max(real(command.flops) / (arithmeticRate * kArithmeticShare),
                                       bytes / (device_.memoryBytesPerSecond * kMemoryShare));
  }

  void communicate(const fb::CollectiveT &collective, fb::Stream stream) {
    const int64_t ranks = mesh_.sizes[collective.axis];
    const int64_t spread =
        TensorSpec{.shape = {mesh_.sizes.begin() + collective.axis, mesh_.sizes.end()}}.elements();
    const Link &link = spread <= device_.ranksPerHost ? device_.local : hardware_.network;
    double part = 0;
    for (const fb::Transfer &transfer : collective.transfers)
      part += real(transfer.count() * bytesOf(toDType(collective.dtype)));
    const bool isAllReduce = collective.kind == fb::CollectiveKind::AllReduce;
    const double bytes = real(ranks - 1) * (isAllReduce ? 2 * part / real(ranks) : part);
    // For small messages, libraries use a tree.
    const double hops = real(std::bit_width(static_cast<uint64_t>(ranks - 1))) * (1 + isAllReduce);
    const double seconds = hops * link.latency + bytes / (link.bytesPerSecond * kLinkShare);
    estimate_.bytesSent += bytes;
    estimate_.communication += seconds;
    occupy(stream, fb::Stream::Communication, seconds);
  }

  void offload(int64_t bytes, fb::Stream stream) {
    const Link &link = device_.offload;
    estimate_.bytesOffloaded += real(bytes);
    occupy(stream, fb::Stream::Copy,
           link.latency + real(bytes) / (link.bytesPerSecond * kLinkShare));
  }

  const fb::PlanT &plan_;
  const Hardware &hardware_;
  const DeviceModel &device_;
  Mesh mesh_;
  bool takesBranches_;
  const fb::CommandT *playing_ = nullptr;
  std::array<Moment, static_cast<size_t>(fb::Stream::MAX) + 1> clocks_;
  std::map<int, Moment> events_;
  StepEstimate estimate_;
};

} // namespace

StepEstimate StepEstimate::of(const fb::PlanT &plan, const fb::ProgramT &program,
                              const Hardware &hardware) {
  return Simulation(plan, hardware, /*takesBranches=*/false).run(InlinedProgram(plan, program));
}

StepEstimate StepEstimate::of(const fb::PlanT &plan, const Hardware &hardware) {
  StepEstimate longest;
  for (const fb::ProgramT *program : programsOf(plan, fb::ProgramKind::Train))
    if (const StepEstimate step = of(plan, *program, hardware); step.seconds >= longest.seconds)
      longest = step;
  return longest;
}

Timeline Timeline::of(const fb::PlanT &plan, const InlinedProgram &program,
                      const Hardware &hardware, bool takesBranches) {
  Simulation simulation(plan, hardware, takesBranches);
  simulation.run(program);
  return std::move(simulation.timeline);
}

} // namespace dtc
