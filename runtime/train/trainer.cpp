#include "runtime/train/trainer.h"

#include "frontends/weights/locate.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/pieces.h"
#include "runtime/device/cuda/cuda_device.h"
#include "runtime/train/evaluate.h"
#include "runtime/train/reporter.h"
#include "runtime/train/run_folder.h"
#include "runtime/train/settings.h"
#include "runtime/train/summary.h"
#include "support/text.h"

#include <cmath>
#include <filesystem>

namespace dtc {
namespace {

using Clock = std::chrono::steady_clock;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Another value for any of these would repeat some examples of the epoch and skip others.
void requireSameDataOrder(const Checkpoint &checkpoint, const Position &now) {
  const Position &saved = checkpoint.manifest().position;
  auto compare = [&](const char *what, auto before, auto after) {
    if (before != after)
      throw InputError("{}: {} was {} and is now {}, so the data cannot continue where it stopped; "
                       "restore it, or start a new run",
                       Manifest::pathIn(checkpoint.path()), what, before, after);
  };
  compare("seed", saved.seed, now.seed);
  compare("data.batch_size", saved.batchSize, now.batchSize);
  compare("data.shuffle", saved.shuffle, now.shuffle);
  compare("the number of examples in data.train", saved.examples, now.examples);
}

/// All ranks take the same path through this class: each decision rests on the recipe, on outputs
/// that all ranks hold, or on a vote. Only the first has a `folder_` and a `reporter_`.
///
/// On a GPU a step starts before the one before it is finished, that is, checked and reported. So a
/// step may run on state that has gone bad, but all are finished before state is evaluated or
/// saved.
class Trainer {
public:
  Trainer(const fb::PlanT &plan, const RunOptions &options, const Rank &rank)
      : options_(options), rank_(rank),
        settings_(Settings::of(plan, options.plan, options.overrides)), recipe_(settings_.recipe),
        store_(CheckpointStore::ofRun(options.out)),
        executor_(plan, rank.ranks, {.path = options.plan, .threads = options.threads}),
        training_(executor_, *plan.train, recipe_.data, recipe_.data.train) {
    for (const auto &[key, value] : settings_.hyperparameters)
      executor_.setHyperparameter(key, value);
    if (!recipe_.data.validation.empty())
      validation_.emplace(executor_, *plan.evaluate, recipe_.data, recipe_.data.validation);
    if (!recipe_.data.test.empty())
      test_.emplace(executor_, *plan.evaluate, recipe_.data, recipe_.data.test);
    for (const auto &output : plan.train->outputs)
      if (Reporter::isReserved(output->name))
        throw InputError("{}: output '{}': metrics.jsonl uses this name itself; rename the metric",
                         recipe_.model.source, output->name);
    measureRun();
  }

  ExitStatus run() {
    if (rank_.ranks.rank() == 0)
      folder_.emplace(options_.out, options_.resume).prepareCheckpoints(recipe_.save.dir);
    const std::string origin = setUpState();
    const int64_t lastStep =
        std::min(position_.totalSteps, options_.stopAfter.value_or(position_.totalSteps));
    startReporting(lastStep, origin);

    while (position_.step < lastStep && !rank_.ranks.any(rank_.stopRequested)) {
      startStep();
      if (training_.isFull())
        finishStep();
      if (validation_ && (isDue(recipe_.eval.every) || position_.step == position_.totalSteps))
        evaluateOn("validation", *validation_);
      if (recipe_.save.every && isDue(*recipe_.save.every))
        save();
    }
    save();
    if (test_ && position_.step == position_.totalSteps)
      evaluateOn("test", *test_);
    finish();
    return position_.step < lastStep ? ExitStatus::Interrupted : ExitStatus::Done;
  }

private:
  void measureRun() {
    const int64_t examples = training_.examples().size();
    const int64_t batchSize = training_.program().batch_size;
    if (examples < batchSize)
      throw InputError("{}: its {} examples do not fill one batch; lower data.batch_size from {}",
                       recipe_.data.train, examples, batchSize);
    stepsPerEpoch_ = examples / batchSize;
    position_ = {.totalSteps = recipe_.train.length.value_or(Interval{}).steps(stepsPerEpoch_),
                 .seed = recipe_.seed,
                 .batchSize = batchSize,
                 .examples = examples,
                 .shuffle = recipe_.data.shuffle};
  }

  Scalars scalars() const {
    return {position_.seed, std::max<int64_t>(position_.step, 1), position_.totalSteps,
            stepsPerEpoch_};
  }

  bool isDue(const Interval &interval) const {
    return position_.step % interval.steps(stepsPerEpoch_) == 0;
  }

  /// Initialises the state or restores it. Returns words for where it came from, if not from init.
  std::string setUpState() {
    const std::vector<int64_t> saved = folder_ ? store_.steps() : std::vector<int64_t>();
    const std::string newest =
        rank_.ranks.gather(saved.empty() ? "" : store_.pathOf(saved.back())).front();
    const fb::ProgramT &init = *executor_.plan().init;
    if (newest.empty())
      loadPieces(executor_, PiecesOf::AllState, weights::relocate(recipe_, executor_.plan()));
    else
      loadPieces(executor_, PiecesOf::Constants);
    executor_.run(init, scalars());
    if (const std::optional<FailedCheck> failed = executor_.failedCheck(init))
      throw InputError("{}: {}", failed->check->source, failed->cause);
    return newest.empty() ? "" : restore(Checkpoint(newest));
  }

  std::string restore(Checkpoint checkpoint) {
    const Position saved = checkpoint.manifest().position;
    checkpoint.load(executor_);
    requireSameDataOrder(checkpoint, position_);
    if (saved.step > position_.totalSteps)
      throw InputError("{}: step: the run has done {} steps, more than the {} that the recipe now "
                       "asks for",
                       Manifest::pathIn(checkpoint.path()), saved.step, position_.totalSteps);
    savedStep_ = position_.step = saved.step;
    std::string words =
        fmt::format("Resuming after step {} from {}", saved.step, checkpoint.path());
    if (saved.totalSteps != position_.totalSteps)
      words += fmt::format("; the schedule now spans {} steps instead of {}", position_.totalSteps,
                           saved.totalSteps);
    return words;
  }

  void startReporting(int64_t lastStep, const std::string &origin) {
    // A run that cannot start on some rank leaves the files of an earlier one as they are.
    rank_.ranks.barrier();
    if (!folder_)
      return;

    Reporter &reporter = reporter_.emplace(folder_->metricsPath(),
                                           Reporter::Run{position_.step, lastStep, stepsPerEpoch_,
                                                         position_.batchSize, recipe_.log.window},
                                           rank_.terminalColumns);
    std::filesystem::remove(folder_->summaryPath());
    const int ranks = rank_.ranks.size();
    reporter.note(fmt::format("Training {} steps of {} examples on {} rank{} ({}; {} planned)",
                              position_.totalSteps, position_.batchSize, ranks,
                              ranks == 1 ? "" : "s", executor_.device().description(),
                              formatBytes(executor_.plan().arena_bytes)));
    if (!origin.empty())
      reporter.note(origin);
    if (executor_.plan().target->kind == "cpu")
      if (const std::optional<std::string> gpu = cuda::findGpu())
        fmt::print(stderr,
                   "warning: {}: the plan runs on the CPU, though this host has a GPU ({}); "
                   "compile with --target cuda to use it\n",
                   options_.plan, *gpu);
  }

  void startStep() {
    if (training_.unfinished() == 0)
      stepStart_ = Clock::now();
    Scalars next = scalars();
    next.step = position_.step + 1;
    try {
      training_.startTrainingBatch(next, position_.shuffle ? std::optional(position_.seed)
                                                           : std::nullopt);
    } catch (const InputError &) {
      // The steps before unreadable data still count, and so does a fault of theirs.
      finishAllSteps();
      throw;
    }
    ++position_.step;
  }

  void finishAllSteps() {
    while (training_.unfinished() > 0)
      finishStep();
  }

  void finishStep() {
    const int64_t step = position_.step - training_.unfinished() + 1;
    const std::vector<std::vector<double>> values = training_.finishBatch();
    Metrics metrics;
    for (size_t i = 0; i < values.size(); ++i)
      metrics.emplace_back(training_.program().outputs[i]->name, values[i].front());
    if (const double loss = valueOf(metrics, "loss"); !std::isfinite(loss))
      throw RunError("step {}: the loss is {}; check the data for values that are not finite, or "
                     "lower the learning rate{}",
                     step, std::isnan(loss) ? "NaN" : "infinite",
                     savedStep_ == 0 ? ""
                                     : ". The last checkpoint is " + store_.pathOf(savedStep_));
    const double seconds = secondsSince(std::exchange(stepStart_, Clock::now()));
    if (reporter_)
      reporter_->trained(step, metrics, seconds);
  }

  void evaluateOn(const std::string &split, Feed &feed) {
    finishAllSteps();
    const Metrics metrics = evaluate(feed, scalars());
    if (reporter_)
      reporter_->evaluated(split, position_.step, metrics, feed.examples().size());
  }

  void save() {
    finishAllSteps();
    if (position_.step == savedStep_)
      return;
    if (reporter_)
      reporter_->sync();
    saveCheckpoint(executor_, store_.pathOf(position_.step), position_, recipe_.toToml());
    savedStep_ = position_.step;
    if (folder_)
      store_.prune(recipe_.save.keep);
  }

  void finish() {
    const Summary summary{position_.step, position_.totalSteps, secondsSince(start_),
                          reporter_ ? reporter_->examplesPerSecond() : 0};
    writeSummary(folder_ ? folder_->summaryPath() : "", summary, executor_);
    if (!reporter_)
      return;
    if (position_.step == position_.totalSteps)
      reporter_->note(fmt::format("Done in {}; the weights are in {}",
                                  formatDuration(summary.seconds), store_.pathOf(savedStep_)));
    else
      reporter_->note(fmt::format("Stopped after step {} of {}; --resume continues from there",
                                  position_.step, position_.totalSteps));
  }

  Clock::time_point start_ = Clock::now();
  /// Since when the oldest unfinished step has had the device.
  Clock::time_point stepStart_;
  const RunOptions &options_;
  const Rank &rank_;
  Settings settings_;
  const Recipe &recipe_;
  CheckpointStore store_;
  Executor executor_;
  Feed training_;
  std::optional<Feed> validation_;
  std::optional<Feed> test_;
  std::optional<RunFolder> folder_;
  std::optional<Reporter> reporter_;
  Position position_;
  int64_t stepsPerEpoch_ = 1;
  int64_t savedStep_ = 0;
};

} // namespace

ExitStatus train(const fb::PlanT &plan, const RunOptions &options, const Rank &rank) {
  return Trainer(plan, options, rank).run();
}

} // namespace dtc
