// Control flow, barriers, and the opcodes in which the lanes of a warp work together.
#include "test/cuda-sim/device/errors.h"
#include "test/cuda-sim/ptx/decoder.h"

namespace cudasim::ptx {
namespace {

constexpr Type kWord = typeOf<uint32_t>(), kPredicate = typeOf<bool>();
/// The position of the member mask among a converging instruction's operands.
constexpr int kMembers = 5;

void emitConverging(Decoder &d, Handler handler, std::array<Slot, 6> slots, int variant) {
  slots[kMembers] = d.source(d.operands().back(), kWord);
  Instruction &instruction = d.emit(handler, slots);
  instruction.flow = Flow::Converge;
  instruction.immediate = variant;
}

enum Shuffle { kUp, kDown, kButterfly, kIndexed };

template <Shuffle mode>
void shuffleLanes(const Instruction &instruction, Warp &warp, Mask mask) {
  const auto slots = instruction.operands;
  std::array<uint32_t, kLanes> result;
  Mask inRange = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    int distance = warp.read<int32_t>(slots[3], lane) & 31,
        control = warp.read<int32_t>(slots[4], lane);
    int segment = control >> 8 & 31, first = lane & segment;
    int bound = first | (control & 31 & ~segment);
    int from = mode == kUp          ? lane - distance
               : mode == kDown      ? lane + distance
               : mode == kButterfly ? lane ^ distance
                                    : first | (distance & ~segment);
    bool valid = mode == kUp ? from >= bound : from <= bound;
    inRange |= static_cast<Mask>(valid) << lane;
    from = valid ? from : lane;
    // What a lane that takes no part gives is undefined, and so a NaN here.
    Mask takesPart = (mask & warp.read<Mask>(slots[kMembers], lane)) >> from & 1;
    result[lane] = warp.read<uint32_t>(slots[2], from) | (takesPart - 1);
  }
  warp.write(slots[0], mask, result);
  warp.writePredicate(slots[1], mask, inRange);
}

void shuffle(Decoder &d) {
  constexpr std::array<Handler, 4> kHandlers = {shuffleLanes<kUp>, shuffleLanes<kDown>,
                                                shuffleLanes<kButterfly>, shuffleLanes<kIndexed>};
  int mode = d.takeOneOf({"up", "down", "bfly", "idx"});
  d.check(mode >= 0 && d.take("sync") && d.take("b32"));
  const auto &operands = d.operands(5);
  const auto &pair = operands[0].items;
  d.check(pair.empty() || pair.size() == 2);
  emitConverging(d, kHandlers[mode],
                 {d.target(pair.empty() ? operands[0] : pair[0], kWord),
                  pair.empty() ? d.temporary(kPredicate) : d.target(pair[1], kPredicate),
                  d.source(operands[1], kWord), d.source(operands[2], kWord),
                  d.source(operands[3], kWord)},
                 0);
}

enum Vote { kAll, kAny, kUniform, kBallot };

void voteInLanes(const Instruction &instruction, Warp &warp, Mask mask) {
  const auto &slots = instruction.operands;
  Mask votes = warp.predicate(slots[1]);
  forLanes(mask, [&](int lane) {
    Mask members = warp.read<Mask>(slots[kMembers], lane) & mask, ayes = votes & members;
    bool all = ayes == members, any = ayes != 0;
    int64_t mode = instruction.immediate;
    bool result = mode == kAll ? all : mode == kAny ? any : all || !any;
    if (mode == kBallot)
      warp.values<Mask>(slots[0])[lane] = ayes;
    else
      warp.writePredicate(slots[0], 1U << lane, result ? mask : 0);
  });
}

void vote(Decoder &d) {
  int mode = d.takeOneOf({"all", "any", "uni", "ballot"});
  Type type = d.takeType();
  d.check(mode >= 0 && d.take("sync") && type == (mode == kBallot ? kWord : kPredicate));
  const auto &operands = d.operands(3);
  emitConverging(d, voteInLanes, {d.target(operands[0], type), d.source(operands[1], kPredicate)},
                 mode);
}

void barrier(Decoder &d) {
  d.check(d.take("sync"));
  if (d.take("warp")) {
    d.operands(1);
    emitConverging(d, [](const Instruction &, Warp &, Mask) {}, {}, 0);
    return;
  }
  d.take("cta");
  d.take("aligned");
  d.barrier();
}

void trap(Decoder &d) {
  d.operands(0);
  d.emit([](const Instruction &, Warp &, Mask) { throw Fault(Fault::Trap, "trap"); });
}

void exit(Decoder &d) {
  d.operands(0);
  d.emit(nullptr).flow = Flow::Exit;
}

} // namespace

const Rules &warpRules() {
  static const Rules kRules = {
      {"bra", [](Decoder &d) { d.branch(); }},
      {"brx", [](Decoder &d) { d.indexedBranch(); }},
      {"call", [](Decoder &d) { d.call(); }},
      {"ret", [](Decoder &d) { d.leave(); }},
      {"exit", exit},
      {"trap", trap},
      {"bar", barrier},
      {"barrier", barrier},
      {"shfl", shuffle},
      {"vote", vote},
  };
  return kRules;
}

} // namespace cudasim::ptx
