// The part of validatePlan that checks lists of commands.
#pragma once

#include "formats/plan/checker.h"
#include "formats/plan/commands.h"

namespace dtc {

class CommandChecker : protected PlanChecker {
protected:
  using PlanChecker::PlanChecker;

  /// Checks each kernel, and then each procedure against its own slots.
  void checkKernelsAndProcedures();
  /// Comes after that. Returns how many commands do work, once the calls are inlined.
  int64_t checkCommandsOf(const fb::ProgramT &program);

private:
  /// What a list of commands amounts to once its calls are inlined. The counts are doubles, since
  /// nested calls can make them overflow any integer.
  struct Expansion {
    /// Adds commands that are listed once, and that run `times` times at `places` places.
    void add(const Expansion &inner, double times = 1, double places = 1);

    /// Those that do work.
    double commands = 0;
    /// Of the host's memory, roughly.
    double bytes = 0;
    /// The commands, counted again for each place that strides move them to.
    double placements = 0;
    /// As in countForReports, over all iterations.
    double amount = 0;
    /// Of bodies and calls inside each other.
    int depth = 0;
    /// One more than the highest number of an event.
    int events = 0;
    /// A call among them has a stride for the Repeat around them.
    bool hasStrides = false;
  };
  /// What the calls of a procedure need to know about it.
  struct Callee {
    Expansion expansion;
    /// For each slot, from 1, whether a kernel works on it.
    std::vector<bool> isLaunchedOn;
  };

  Expansion checkCommands(const Commands &commands, const fb::RepeatT *loop);
  Expansion checkCommand(const fb::CommandT &command, const fb::RepeatT *loop);
  Expansion checkCall(const fb::CommandT &command, const fb::RepeatT *loop);
  void checkLaunch(const fb::LaunchT &launch);
  void checkCollective(const fb::CollectiveT &collective);
  void checkDisjoint(const fb::CollectiveT &collective, const fb::Transfer &transfer) const;
  int checkEvent(int event) const;
  void checkBounds(const Expansion &expansion) const;
  /// The size of a slot of the procedure at hand, or for slot 0 that of the memory itself.
  int64_t roomOf(int slot, bool isOffloaded) const;
  /// A GPU's kernels need aligned buffers.
  void requireAlignment(int slot, int64_t offset);

  /// For each kernel, the least size of each buffer; empty where only generated code knows.
  std::vector<std::vector<int64_t>> bufferBytes_;
  /// The procedures that have been checked, which are those that may be called.
  std::vector<Callee> callees_;
  /// The slots of the procedure at hand, and its entry for `callees_`.
  std::vector<fb::Slot> slots_;
  std::vector<bool> isLaunchedOn_;
  /// The two sides of some transfer lie in different slots, so only calls say whether they overlap.
  bool hasBoundTransfers_ = false;
};

} // namespace dtc
