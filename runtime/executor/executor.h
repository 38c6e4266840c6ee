// Runs the programs of a plan on one rank. tensors.h moves whole tensors in and out.
#pragma once

#include "formats/plan/shard.h"
#include "runtime/comm/group.h"
#include "runtime/device/device.h"
#include "runtime/executor/segments.h"

#include <deque>
#include <map>
#include <optional>
#include <set>

namespace dtc {

struct ExecutorOptions {
  /// What messages call the plan.
  std::string path = "plan";
  /// Absent: this rank's share of its host's cores.
  std::optional<int> threads;
  /// Fills the arena with NaN first, so that reading what nothing wrote shows in the results.
  /// DTC_POISON_ARENA=1 in the environment does the same.
  bool poisonArena = false;
  /// Where the CPU keeps its offload file. Empty: the current folder.
  std::string offloadFolder;
};

/// The numbers that a program may read besides its inputs. Hyperparameters are set apart.
struct Scalars {
  int64_t seed = 0;
  int64_t step = 1;
  int64_t totalSteps = 1;
  int64_t stepsPerEpoch = 1;
  /// How many leading rows of the batch are real. Absent: all.
  std::optional<int64_t> rows;
  /// The steps that were done before the training data began, which --from can make more than 0.
  int64_t dataStart = 0;
  /// How many batches of this epoch, or of this evaluation, came before.
  int64_t batchIndex = 0;
};

struct FailedCheck {
  const fb::CheckT *check = nullptr;
  /// The row of the batch; meaningless unless the check names an input.
  int64_t row = 0;
  /// The check's message with the offending value in it.
  std::string cause;
};

/// What one run of a program gave.
struct Results {
  /// The elements of each of its outputs.
  std::vector<std::vector<double>> outputs;
  /// The first of its checks that did not hold.
  std::optional<FailedCheck> failed;
};

/// One execution of a command, in seconds since timing began.
struct TimedCommand {
  const fb::CommandT *command = nullptr;
  int64_t step = 0;
  double begin = 0;
  double end = 0;
};

class Executor {
public:
  /// `plan` has passed validatePlan, and `ranks` has as many members as its mesh. Both outlive the
  /// executor. Every rank constructs one, and then runs the same programs in the same order.
  Executor(const fb::PlanT &plan, Group &ranks, const ExecutorOptions &options = {});

  const fb::PlanT &plan() const { return plan_; }
  const Mesh &mesh() const { return mesh_; }
  Group &ranks() const { return ranks_; }
  Device &device() const { return *device_; }

  /// Overrides the plan's value. The caller answers for the guards.
  void setHyperparameter(const std::string &key, double value);

  /// Begins a run of one of the plan's programs, and does not wait for it. `load` supplies this
  /// rank's part of each input. At most device().runsAhead() earlier runs may be unfinished.
  void start(const fb::ProgramT &program, const Scalars &scalars, Device::Filler load);
  /// Waits for the oldest unfinished run.
  Results finish();

  /// The commands that do work, of one training program after another.
  std::vector<const fb::CommandT *> trainingCommands() const;
  /// Between these two, those commands are timed on the device.
  void beginTiming();
  std::vector<TimedCommand> endTiming();

  /// Runs one of the plan's programs. Its inputs must have been written since the last run,
  /// and its results stay on the device.
  void run(const fb::ProgramT &program, const Scalars &scalars = {});
  /// Of the program that ran last: the first of its checks that did not hold.
  std::optional<FailedCheck> failedCheck(const fb::ProgramT &program) const;

private:
  /// The 8 bytes of a scalar.
  int64_t bitsOf(const fb::ScalarT &scalar, const fb::ProgramT &program,
                 const Scalars &scalars) const;
  /// `uploads` are the program's scalars, and after them the inputs that `load` supplies.
  void issue(const fb::ProgramT &program, const Scalars &scalars, std::span<const fb::Span> uploads,
             Device::Filler load);
  void runCommands(const Commands &commands);
  void runOnHost(const fb::CommandT &command);
  void runOnDevice(CommandRange commands);
  void runRepeat(const fb::RepeatT &repeat, int64_t count, FunctionRef<void(int64_t)> body);
  void runWork(const fb::CommandT &command);

  const fb::PlanT &plan_;
  std::string path_;
  Mesh mesh_;
  Group &ranks_;
  std::unique_ptr<Device> device_;
  std::map<const fb::ProgramT *, InlinedProgram> programs_;
  /// The one that is being issued.
  InlinedProgram *program_ = nullptr;
  std::deque<const fb::ProgramT *> unfinished_;
  std::map<std::string, double> hyperparameters_;
  /// Present while timing. The times are filled in at its end.
  std::optional<std::vector<TimedCommand>> timed_;
  /// The step that is being issued, if it is timed.
  std::optional<int64_t> timedStep_;
  /// "rank.<axis>".
  std::map<std::string, int64_t> coordinates_;
  /// By offset, what the last branch on each found.
  std::map<int64_t, bool> predicates_;
  /// Of each list of commands that has run, by its address.
  std::map<const Commands *, std::vector<Segment>> segments_;
  /// The iterations of the loops with strides that the host is in.
  std::vector<int64_t> iterations_;
  /// A segment in such a loop does different work in each iteration. The address of its entry for
  /// that iteration is its key on the device.
  std::set<std::pair<const void *, std::vector<int64_t>>> keys_;
};

} // namespace dtc
