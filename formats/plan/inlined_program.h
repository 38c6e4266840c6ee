// The one way to see through calls. The executor, the devices and the reports all use it.
#pragma once

#include "formats/plan/commands.h"

#include <optional>
#include <unordered_map>

namespace dtc {

/// A copy of a program's commands in which each call is replaced by the commands of its procedure.
/// No buffer lies in a slot, and module paths are whole. Loops stay loops, so the copy does not
/// grow with the number of time steps. For example,
///
///     procedure cell: Copy from slot 1 to slot 2
///     program:        Repeat 10 { Call cell, offsets [0, 4096], strides [64, 0] }
///
/// becomes `Repeat 10 { Copy from 0 to 4096 }`. A buffer with a stride shows its place in the first
/// iteration, and `iterate` moves it to 64, 128 and so on while the loop runs.
class InlinedProgram {
public:
  /// A command that does work.
  struct Entry {
    const fb::CommandT *command = nullptr;
    /// How often it runs if every If is taken, and no Repeat meets its limit.
    int64_t times = 1;
    /// It lies inside an If.
    bool isConditional = false;
  };

  /// The calls must be valid, as validatePlan checks.
  InlinedProgram(const fb::PlanT &plan, const fb::ProgramT &program);

  const Commands &commands() const { return commands_; }
  /// The commands that do work, in the order in which `Dataflow` in the schema numbers them.
  std::vector<Entry> list() const;

  /// Whether some buffer moves from one iteration of the loop to the next.
  bool hasStrides(const fb::RepeatT &repeat) const { return strides_.contains(&repeat); }
  /// Calls `body` for iterations 0 to count - 1, with all buffers at their places for each.
  /// Afterwards they are back at those of the first.
  void iterate(const fb::RepeatT &repeat, int64_t count, FunctionRef<void(int64_t)> body);
  /// Visits each command that does work, once for every place that strides move its buffers to.
  void forEachPlacement(FunctionRef<void(const fb::CommandT &)> visit);

private:
  struct Frame;
  struct StridedBuffer {
    fb::Buffer *buffer;
    int64_t stride;
  };

  void append(const fb::PlanT &plan, Commands source, const Frame &frame, const fb::RepeatT *loop,
              Commands &target);
  void forEachPlacement(const Commands &commands, FunctionRef<void(const fb::CommandT &)> visit);

  Commands commands_;
  std::unordered_map<const fb::RepeatT *, std::vector<StridedBuffer>> strides_;
};

/// The whole path of the module `relative` inside the module `parent`. Either may be empty.
std::string joinModulePaths(const std::string &parent, const std::string &relative);
/// The reverse of that. Nothing if `path` does not lie in `parent`.
std::optional<std::string> relativeModulePath(const std::string &parent, const std::string &path);

} // namespace dtc
