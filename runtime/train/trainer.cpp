#include "runtime/train/trainer.h"

#include "runtime/device/cuda/cuda_device.h"
#include "runtime/train/evaluate.h"
#include "runtime/train/keeper.h"
#include "runtime/train/outputs.h"
#include "runtime/train/profiler.h"
#include "runtime/train/reporter.h"
#include "runtime/train/save_policy.h"
#include "runtime/train/summary.h"
#include "runtime/train/trace.h"
#include "support/text.h"

#include <cmath>
#include <filesystem>

namespace dtc {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t kMostSkippedInARow = 50;
constexpr int64_t kDefaultTimedSteps = 10;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

const Recipe &checkedForTraining(const Keeper &keeper, const fb::PlanT &plan,
                                 const RunOptions &options) {
  const Recipe &recipe = keeper.settings().recipe;
  recipe.checkRunnable();
  checkBestMetric(recipe, plan);
  requireNotInRecipe(options.trace, recipe.toToml());
  return recipe;
}

std::optional<Profiler> profilerFor(const fb::PlanT &plan, const RunOptions &options,
                                    const Recipe &recipe, Group &ranks) {
  if (!options.profile)
    return std::nullopt;
  return Profiler(plan, ranks, options.threads, recipe.memory.budget.has_value());
}

/// All ranks take the same path through this class: each decision rests on the recipe, on outputs
/// that all ranks hold, or on a vote. Only the first has a `reporter_`.
///
/// On a GPU a step starts before the one before it is finished, that is, checked and reported. So a
/// step may run on state that has gone bad, but all are finished before state is evaluated or
/// saved.
class Trainer {
public:
  Trainer(const fb::PlanT &plan, const RunOptions &options, const Rank &rank)
      : options_(options), rank_(rank), keeper_(plan, options, rank.ranks),
        recipe_(checkedForTraining(keeper_, plan, options)),
        profiler_(profilerFor(plan, options, recipe_, rank.ranks)),
        executor_(plan, rank.ranks,
                  {.path = options.plan,
                   .threads = options.threads,
                   .offloadFolder = recipe_.memory.offloadDir.empty() ? options.out
                                                                      : recipe_.memory.offloadDir}),
        feeds_(executor_, recipe_, {.earlierRun = keeper_.earlierRun()}),
        training_(*feeds_.training) {
    for (const auto &[key, value] : keeper_.settings().hyperparameters)
      executor_.setHyperparameter(key, value);
  }

  ExitStatus run() {
    begin();
    bool goesOn = false;
    try {
      goesOn = takeSteps();
    } catch (const BadBatch &error) {
      endForBadData(error);
    }
    save(/*isLast=*/true);
    finishTiming();
    if (goesOn && feeds_.test && progress_.step == progress_.totalSteps)
      goesOn = test();
    const bool isInterrupted = !goesOn || progress_.step < lastStep_;
    finish(isInterrupted);
    return isInterrupted ? ExitStatus::Interrupted : ExitStatus::Done;
  }

private:
  /// Returns false if a signal cut a validation short.
  bool takeSteps() {
    // A signal may have cut short the validation of the step that was saved.
    bool goesOn = progress_.step == progress_.inheritedSteps || validateIfDue();
    while (goesOn && progress_.step < lastStep_) {
      // In most steps, one vote settles both questions.
      if (rank_.ranks.any(rank_.stopRequested || timer_.isDue())) {
        if (rank_.ranks.any(rank_.stopRequested))
          break;
        save();
      }
      beginProfileIfDue();
      startStep();
      if (training_.isFull())
        finishStep();
      saver_->check();
      if (savedStep_ > 0)
        keeper_.noteSaves();
      goesOn = validateIfDue();
      if (recipe_.save.every && isDue(*recipe_.save.every))
        save();
      if (progress_.step == lastTimedStep_)
        finishTiming();
    }
    finishAllSteps();
    return goesOn;
  }

  /// A GPU may have run the step after the bad one, and then the state is that of no step.
  [[noreturn]] void endForBadData(const BadBatch &error) {
    const bool hasRunAhead = training_.unfinished() > 0;
    training_.abandonBatches();
    if (feeds_.validation)
      feeds_.validation->abandonBatches();
    progress_.step = finishedStep_;
    if (hasRunAhead)
      saver_->settle();
    else
      save(/*isLast=*/true);
    keeper_.follow(*saver_);
    keeper_.expectMending();
    if (savedStep_ == 0)
      throw InputError("{}", error.what());
    throw InputError("{}. The run is saved after step {}; --resume continues from there",
                     error.what(), savedStep_);
  }

  const CheckpointStore &store() const { return saver_->store(); }

  DataOrder dataOrder() const {
    const DataOrder order{.seed = recipe_.seed,
                          .batchSize = training_.program().batch_size,
                          .examples = training_.examples().size(),
                          .shuffle = recipe_.data.shuffle,
                          .path = recipe_.data.train};
    if (order.examples < order.batchSize)
      throw InputError("{}: its {} examples do not fill one batch; lower data.batch_size from {}",
                       order.path, order.examples, order.batchSize);
    return order;
  }

  void begin() {
    const bool isFirst = rank_.ranks.rank() == 0;
    Start start = keeper_.start(
        executor_, {dataOrder(), isFirst ? feeds_.fingerprints() : Fingerprints(), feeds_.names()});
    const int64_t first = start.progress.step, total = start.progress.totalSteps;
    lastStep_ = std::min(total, options_.stopAfter.value_or(total));
    saver_.emplace(executor_, CheckpointStore::ofRun(options_.out), std::move(start.references),
                   recipe_.save.keep);
    if (!options_.trace.empty()) {
      trace_.emplace(options_.trace, executor_);
      lastTimedStep_ = first + options_.traceSteps.value_or(kDefaultTimedSteps);
    }
    // The first step fills the caches and loads libraries, so it counts only if it is the last.
    profileAfter_ = std::min(first + 1, lastStep_ - 1);
    if (profiler_)
      lastTimedStep_ = profileAfter_ + options_.profileSteps.value_or(kDefaultTimedSteps);
    // The log is the last thing that may be refused, and is cut only once all ranks are ready.
    rank_.ranks.barrier();
    if (isFirst)
      reporter_.emplace(*keeper_.folder(),
                        Reporter::Run{start.progress, lastStep_, recipe_.log,
                                      keeper_.settings().allHyperparameters(executor_.plan())},
                        rank_.terminalColumns);
    keeper_.begin(start);
    progress_ = std::move(start.progress);
    if (reporter_)
      startReporting(*reporter_, start.note);
    allowRestarts();
    // With inherited state in a checkpoint of its own, the run no longer needs the other.
    if (first > 0 && !start.isResumed)
      keeper_.save(*saver_, progress_, /*inBackground=*/false);
    savedStep_ = finishedStep_ = first;
    timer_.restart(Clock::now());
  }

  void startReporting(Reporter &reporter, const std::string &origin) {
    const fb::PlanT &plan = executor_.plan();
    reporter.begin(*keeper_.folder());
    std::filesystem::remove(keeper_.folder()->summaryPath());
    const int ranks = rank_.ranks.size();
    reporter.note(fmt::format("Training {} steps of {} examples on {} rank{} ({}; {} planned)",
                              progress_.totalSteps, progress_.data.batchSize, ranks,
                              ranks == 1 ? "" : "s", executor_.device().description(),
                              formatBytes(plan.arena_bytes)));
    if (plan.target->kind == "cuda")
      for (const cuda::LoadedLibrary &library : cuda::loadedLibraries())
        reporter.note(fmt::format("Using {} {} ({})", library.name, library.version, library.path));
    if (!origin.empty())
      reporter.note(origin);
    if (plan.target->kind == "cpu")
      if (const std::optional<std::string> gpu = cuda::findGpu())
        reporter.warn(fmt::format("{}: the plan runs on the CPU, though this host has a GPU ({}); "
                                  "compile with --target cuda to use it",
                                  options_.plan, *gpu));
  }

  bool isDue(const Interval &interval) const {
    const int64_t done = progress_.step - (interval.inEpochs ? progress_.data.start : 0);
    return done % interval.steps(progress_.data.stepsPerEpoch()) == 0;
  }

  void startStep() {
    if (training_.unfinished() == 0)
      stepStart_ = Clock::now();
    Scalars next = scalarsAt(progress_);
    next.step = progress_.step + 1;
    try {
      training_.startTrainingBatch(next);
    } catch (const BadBatch &) {
      // The steps before unreadable data still count, and so does a fault of theirs.
      finishAllSteps();
      throw;
    }
    ++progress_.step;
  }

  void finishAllSteps() {
    while (training_.unfinished() > 0)
      finishStep();
  }

  [[noreturn]] void fail(int64_t step, std::string_view cause) {
    saver_->settle();
    throw LastingError("step {}: {}{}", step, cause,
                       savedStep_ == 0 ? ""
                                       : ". The last checkpoint is " + store().pathOf(savedStep_));
  }

  void finishStep() {
    const int64_t step = progress_.step - training_.unfinished() + 1;
    StepReport report = StepReport::of(step, training_.program(), training_.finishBatch());
    if (const double loss = valueOf(report.metrics, "loss");
        !std::isfinite(loss) && !report.isSkipped)
      fail(step, fmt::format("the loss is {}; check the data for values that are not finite, or "
                             "lower the learning rate",
                             std::isnan(loss) ? "NaN" : "infinite"));
    if (report.failure)
      fail(step, *report.failure);
    finishedStep_ = step;
    progress_.isValidated = false;
    trace(Trace::Activity::Step, step, stepStart_);
    report.seconds = secondsSince(std::exchange(stepStart_, Clock::now()));
    report.dataSeconds = training_.takeWaitSeconds();
    if (profiler_)
      profiler_->add(report);
    if (reporter_)
      reporter_->trained(report);
    progress_.skippedInARow = report.isSkipped ? progress_.skippedInARow + 1 : 0;
    if (progress_.skippedInARow >= kMostSkippedInARow)
      fail(step, fmt::format("{} steps in a row have overflowed in f16 and were skipped; check the "
                             "data for values that are not finite, or use bf16",
                             progress_.skippedInARow));
  }

  /// Nothing if a signal cut it short.
  std::optional<Metrics> evaluateOn(const std::string &split, Feed &feed,
                                    std::optional<int64_t> bestStep = std::nullopt) {
    finishAllSteps();
    const Clock::time_point start = Clock::now();
    Scalars scalars = scalarsAt(progress_);
    scalars.step = bestStep.value_or(scalars.step);
    std::optional<Metrics> metrics = evaluate(feed, scalars, recipe_.eval, rank_);
    trace(Trace::Activity::Evaluation, progress_.step, start);
    if (reporter_ && metrics)
      reporter_->evaluated(split, progress_.step, *metrics, feed.examples().size(), bestStep);
    return metrics;
  }

  /// The test set measures the weights that the run has chosen, which with `save.best` replace the
  /// last step's. Returns false if a signal cut it short.
  bool test() {
    std::optional<int64_t> bestStep;
    if (recipe_.save.best && progress_.best)
      bestStep = progress_.best->step;
    if (bestStep && bestStep != progress_.step)
      Starter(executor_, recipe_, {}).forEvaluation(store().pathOf(*bestStep));
    return evaluateOn("test", *feeds_.test, bestStep).has_value();
  }

  /// Returns false if a signal cut the validation short.
  bool validateIfDue() {
    if (!feeds_.validation || (progress_.isValidated && progress_.step == finishedStep_) ||
        !(isDue(recipe_.eval.every) || progress_.step == progress_.totalSteps))
      return true;
    const std::optional<Metrics> metrics = evaluateOn("validation", *feeds_.validation);
    if (!metrics)
      return false;
    progress_.isValidated = true;
    const bool isBest = recipe_.save.best && updateBest(*recipe_.save.best, *metrics, progress_);
    if (progress_.step == savedStep_)
      amendCheckpoint();
    else if (isBest)
      save();
    return true;
  }

  /// Records a validation that came after its step was saved.
  void amendCheckpoint() {
    keeper_.follow(*saver_);
    saver_->settle();
    if (!reporter_)
      return;
    reporter_->sync();
    Manifest manifest = Manifest::read(store().pathOf(savedStep_));
    manifest.progress = progress_;
    manifest.write(store().pathOf(savedStep_));
  }

  /// After the last one there is no training left to hide the writing behind.
  void save(bool isLast = false) {
    finishAllSteps();
    const Clock::time_point start = Clock::now();
    if (progress_.step != savedStep_) {
      if (reporter_)
        reporter_->sync();
      const bool mayOverlap = recipe_.save.background && !isLast && progress_.step < lastStep_;
      // Asked once, since later peaks include the copy.
      if (mayOverlap && !hasRoom_)
        hasRoom_ = hasRoomForCopy(executor_, recipe_, saver_->copyBytes());
      keeper_.save(*saver_, progress_, mayOverlap && *hasRoom_);
      trace(Trace::Activity::Save, progress_.step, start);
      savedStep_ = progress_.step;
    }
    if (isLast) {
      keeper_.follow(*saver_);
      saver_->settle();
      keeper_.noteSaves();
    }
    timer_.restart(start);
    saveSeconds_ += secondsSince(start);
  }

  void trace(Trace::Activity activity, int64_t step, Clock::time_point start) {
    if (trace_)
      trace_->add(activity, step, start);
  }

  void beginProfileIfDue() {
    if (!profiler_ || progress_.step != profileAfter_)
      return;
    finishAllSteps();
    profiler_->begin(executor_);
  }

  void finishTiming() {
    finishAllSteps();
    if (trace_)
      trace_->finish();
    trace_.reset();
    if (!profiler_)
      return;
    const std::optional<Profile> profile = profiler_->finish();
    profiler_.reset();
    keeper_.follow(*saver_);
    if (profile) {
      writeFileAtomically(keeper_.folder()->profilePath(), profile->asJson());
      reporter_->note(profile->asText());
    } else if (reporter_) {
      reporter_->warn("--profile: there was no step to time");
    }
  }

  void finish(bool isInterrupted) {
    const Summary summary{.steps = progress_.step,
                          .totalSteps = progress_.totalSteps,
                          .seconds = secondsSince(start_),
                          .examplesPerSecond = reporter_ ? reporter_->examplesPerSecond() : 0,
                          .dataSeconds = reporter_ ? reporter_->dataSeconds() : 0,
                          .saveSeconds = saveSeconds_,
                          .savesInBackground = hasRoom_.value_or(false),
                          .best = progress_.best};
    if (reporter_)
      reporter_->sync();
    keeper_.follow(*saver_);
    writeSummary(reporter_ ? keeper_.folder()->summaryPath() : "", summary, executor_);
    if (!reporter_)
      return;
    if (const std::optional<Progress::Best> &best = progress_.best)
      reporter_->note(fmt::format("The best {} is {:#.4g}, in {}", best->metric, best->value,
                                  store().pathOf(best->step)));
    if (progress_.step == progress_.totalSteps && !isInterrupted)
      reporter_->note(fmt::format("Done in {}; the weights are in {}",
                                  formatDuration(summary.seconds), store().pathOf(savedStep_)));
    else
      reporter_->note(fmt::format("Stopped after step {} of {}; --resume continues from there",
                                  progress_.step, progress_.totalSteps));
  }

  Clock::time_point start_ = Clock::now();
  /// Since when the oldest unfinished step has had the device.
  Clock::time_point stepStart_;
  const RunOptions &options_;
  const Rank &rank_;
  Keeper keeper_;
  const Recipe &recipe_;
  std::optional<Profiler> profiler_;
  Executor executor_;
  Feeds feeds_;
  Feed &training_;
  std::optional<Reporter> reporter_;
  /// After `keeper_`, whose claim must outlast the writing.
  std::optional<Saver> saver_;
  std::optional<Trace> trace_;
  int64_t profileAfter_ = 0;
  int64_t lastTimedStep_ = 0;
  Progress progress_;
  /// The last one that has been checked and reported. `progress_` counts those that have started.
  int64_t finishedStep_ = 0;
  int64_t lastStep_ = 0;
  int64_t savedStep_ = 0;
  SaveTimer timer_{recipe_.save};
  std::optional<bool> hasRoom_;
  double saveSeconds_ = 0;
};

} // namespace

ExitStatus train(const fb::PlanT &plan, const RunOptions &options, const Rank &rank) {
  return Trainer(plan, options, rank).run();
}

} // namespace dtc
