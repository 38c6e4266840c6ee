#include "runtime/train/trainer.h"

#include "runtime/train/feed.h"
#include "runtime/train/outputs.h"
#include "runtime/train/save_policy.h"
#include "runtime/train/summary.h"
#include "runtime/train/timing.h"

namespace dtc {
namespace {

using Clock = std::chrono::steady_clock;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

DataOrder orderOf(const Feed &training, const Recipe &recipe) {
  const DataOrder order{.seed = recipe.seed,
                        .batchSize = training.program().batch_size,
                        .examples = training.examples(),
                        .shuffle = recipe.data.shuffle,
                        .path = recipe.data.train};
  if (order.examples < order.batchSize)
    throw InputError("{}: its {} examples do not fill one batch; lower data.batch_size from {}",
                     order.path, order.examples, order.batchSize);
  return order;
}

/// Decides when the run steps, validates, saves and stops. All ranks take the same path through
/// this class: each decision rests on the recipe, on outputs that all ranks hold, or on a vote.
/// Only the first rank has a `reporter_`.
///
/// On a GPU a step starts before the one before it is finished, that is, checked and reported. All
/// steps are finished before the state is evaluated or saved.
class Trainer {
public:
  Trainer(const fb::PlanT &plan, const RunOptions &options, const Settings &settings,
          std::optional<Profiler> profiler, const Rank &rank)
      : rank_(rank), run_(plan, options, settings, rank.ranks),
        feeds_(run_.executor(), recipe_, {.earlierRun = checkpoints_.earlierRun()}),
        timing_(options, std::move(profiler)) {
    begin(settings.allHyperparameters(plan));
  }

  ExitStatus train() {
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
  void begin(Metrics hyperparameters) {
    const bool isFirst = rank_.ranks.rank() == 0;
    Start start = run_.load({orderOf(*feeds_.training, recipe_),
                             isFirst ? feeds_.fingerprints() : Fingerprints(), feeds_.names()});
    for (std::optional<Feed> *set : {&feeds_.validation, &feeds_.test})
      if (*set)
        run_.testFiller(**set, start.progress);
    const int64_t total = start.progress.totalSteps;
    lastStep_ = std::min(total, run_.options().stopAfter.value_or(total));
    timing_.begin(run_.executor(), start.progress.step, lastStep_);
    // The log is the last thing that may be refused, and is cut only once all ranks are ready.
    rank_.ranks.barrier();
    if (isFirst)
      reporter_.emplace(
          *checkpoints_.folder(),
          Reporter::Course{start.progress, lastStep_, recipe_.log, std::move(hyperparameters)},
          rank_.terminalColumns);
    const std::string origin = start.note;
    const std::vector<std::string> warnings = run_.begin(std::move(start));
    if (reporter_) {
      for (const std::string &warning : warnings)
        reporter_->warn(warning);
      reporter_->begin(run_, origin);
    }
    allowRestarts();
    // With inherited state in a checkpoint of its own, the run no longer needs the other.
    if (progress_.step != savedStep())
      run_.save();
    savePolicy_.restartTimer();
  }

  /// Returns false if a signal cut a validation short.
  bool takeSteps() {
    // A signal may have cut short the validation of the step that was saved.
    bool goesOn = progress_.step == progress_.inheritedSteps || validateIfDue();
    while (goesOn && startedStep() < lastStep_) {
      // In most steps, one vote settles both questions.
      if (rank_.ranks.any(rank_.stopRequested || savePolicy_.isTimeUp())) {
        if (rank_.ranks.any(rank_.stopRequested))
          break;
        save();
      }
      if (timing_.profileBeginsAfter(startedStep())) {
        finishAllSteps();
        timing_.beginProfile(run_.executor());
      }
      startStep();
      if (run_.isBusy())
        finishStep();
      checkpoints_.poll();
      goesOn = validateIfDue();
      if (recipe_.save.every && isDue(*recipe_.save.every))
        save();
      if (timing_.endsAfter(startedStep()))
        finishTiming();
    }
    finishAllSteps();
    return goesOn;
  }

  int64_t startedStep() const { return progress_.step + run_.unfinishedSteps(); }
  /// 0 if there is no checkpoint.
  int64_t savedStep() const { return checkpoints_.savedStep().value_or(0); }

  bool isDue(const Interval &interval) const {
    const int64_t done = startedStep() - (interval.inEpochs ? progress_.data.start : 0);
    return done % interval.steps(progress_.data.stepsPerEpoch()) == 0;
  }

  void startStep() {
    if (run_.unfinishedSteps() == 0)
      stepStart_ = Clock::now();
    try {
      run_.startStep(*feeds_.training);
    } catch (const BadBatch &) {
      // The steps before unreadable data still count, and so does a fault of theirs.
      finishAllSteps();
      throw;
    }
  }

  void finishStep() {
    StepReport report = run_.finishStep();
    if (const double loss = valueOf(report.metrics, "loss");
        !std::isfinite(loss) && !report.isSkipped)
      report.failure = fmt::format("the loss is {}; check the data for values that are not finite, "
                                   "or lower the learning rate",
                                   std::isnan(loss) ? "NaN" : "infinite");
    // A skipped step has harmed nothing, so it is logged even if it is one too many.
    if (!report.failure || report.isSkipped)
      log(report);
    if (!report.failure)
      return;
    checkpoints_.settle();
    throw LastingError(
        "step {}: {}{}", report.step, *report.failure,
        savedStep() == 0 ? "" : ". The last checkpoint is " + checkpoints_.pathOf(savedStep()));
  }

  void log(StepReport &report) {
    report.seconds = secondsSince(stepStart_);
    report.dataSeconds = feeds_.training->takeWaitSeconds();
    timing_.add(report, stepStart_);
    stepStart_ = Clock::now();
    if (reporter_)
      reporter_->trained(report);
  }

  void finishAllSteps() {
    while (run_.unfinishedSteps() > 0)
      finishStep();
  }

  [[noreturn]] void endForBadData(const BadBatch &error) {
    // If the last good step is saved already, the state that has run past it is not needed.
    if (run_.needsRecovery() && progress_.step > savedStep()) {
      if (reporter_)
        reporter_->note(fmt::format("The data of step {} is bad; repeating steps {} to {} to save "
                                    "the state before it",
                                    progress_.step + 1, savedStep() + 1, progress_.step));
      run_.recover(*feeds_.training, rank_.stopRequested);
    }
    save(/*isLast=*/true);
    checkpoints_.expectMending();
    if (savedStep() == 0)
      throw InputError("{}", error.what());
    throw InputError("{}. The run is saved after step {}; --resume continues from there",
                     error.what(), savedStep());
  }

  /// Nothing if a signal cut it short.
  std::optional<Metrics> evaluateOn(const std::string &split, Feed &feed,
                                    std::optional<int64_t> bestStep = std::nullopt) {
    finishAllSteps();
    const Clock::time_point start = Clock::now();
    std::optional<Metrics> metrics = run_.evaluate(feed, rank_.stopRequested);
    timing_.add(Trace::Activity::Evaluation, progress_.step, start);
    if (reporter_ && metrics)
      reporter_->evaluated(split, progress_.step, *metrics, feed.examples(), bestStep);
    return metrics;
  }

  /// The test set measures the weights that the run has chosen, which with `save.best` replace the
  /// last step's. Returns false if a signal cut it short.
  bool test() {
    std::optional<int64_t> bestStep;
    if (recipe_.save.best && progress_.best)
      bestStep = progress_.best->step;
    if (bestStep && bestStep != progress_.step)
      run_.loadWeights(*bestStep);
    return evaluateOn("test", *feeds_.test, bestStep).has_value();
  }

  /// Returns false if a signal cut the validation short.
  bool validateIfDue() {
    if (!feeds_.validation || (progress_.isValidated && run_.unfinishedSteps() == 0) ||
        !(isDue(recipe_.eval.every) || startedStep() == progress_.totalSteps))
      return true;
    const std::optional<Metrics> metrics = evaluateOn("validation", *feeds_.validation);
    if (!metrics)
      return false;
    const bool isBest = run_.recordValidation(*metrics);
    if (progress_.step == savedStep()) {
      // The step was saved before this validation, which its checkpoint must now record.
      syncLogs();
      run_.save();
    } else if (isBest) {
      save();
    }
    return true;
  }

  void syncLogs() {
    if (reporter_)
      reporter_->sync();
  }

  /// After the last one there is no training left to hide the writing behind.
  void save(bool isLast = false) {
    finishAllSteps();
    const Clock::time_point start = Clock::now();
    if (progress_.step != savedStep()) {
      syncLogs();
      run_.save(!isLast && progress_.step < lastStep_ && savePolicy_.allowsBackground());
      timing_.add(Trace::Activity::Save, progress_.step, start);
    }
    if (isLast)
      checkpoints_.settle();
    savePolicy_.restartTimer(start);
    saveSeconds_ += secondsSince(start);
  }

  void finishTiming() {
    finishAllSteps();
    timing_.finish(run_, reporter_ ? &*reporter_ : nullptr);
  }

  void finish(bool isInterrupted) {
    const Summary summary{.steps = progress_.step,
                          .totalSteps = progress_.totalSteps,
                          .seconds = secondsSince(start_),
                          .examplesPerSecond = reporter_ ? reporter_->examplesPerSecond() : 0,
                          .dataSeconds = reporter_ ? reporter_->dataSeconds() : 0,
                          .saveSeconds = saveSeconds_,
                          .savesInBackground = savePolicy_.hasUsedBackground(),
                          .best = progress_.best};
    syncLogs();
    checkpoints_.follow();
    writeSummary(reporter_ ? checkpoints_.folder()->summaryPath() : "", summary, run_.executor());
    if (reporter_)
      reporter_->end(run_, isInterrupted, summary.seconds);
  }

  Clock::time_point start_ = Clock::now();
  const Rank &rank_;
  Run run_;
  const Recipe &recipe_ = run_.recipe();
  const Progress &progress_ = run_.progress();
  Checkpointer &checkpoints_ = run_.checkpoints();
  Feeds feeds_;
  Timing timing_;
  SavePolicy savePolicy_{run_};
  std::optional<Reporter> reporter_;
  /// Where this command stops.
  int64_t lastStep_ = 0;
  /// Since when the oldest unfinished step has had the device.
  Clock::time_point stepStart_;
  double saveSeconds_ = 0;
};

} // namespace

ExitStatus train(const fb::PlanT &plan, const RunOptions &options, const Rank &rank) {
  const Settings settings = Settings::of(plan, options);
  settings.recipe.checkRunnable();
  checkBestMetric(settings.recipe, plan);
  requireNotInRecipe(options.trace, settings.recipe.toToml());
  std::optional<Profiler> profiler;
  if (options.profile)
    profiler.emplace(plan, rank.ranks, options.threads, settings.recipe.memory.budget.has_value());
  return Trainer(plan, options, settings, std::move(profiler), rank).train();
}

} // namespace dtc
