#include "runtime/run/start.h"

#include "formats/plan/programs.h"
#include "formats/weights/locate.h"
#include "runtime/checkpoint/references.h"
#include "runtime/run/changes.h"

#include <algorithm>
#include <filesystem>
#include <fmt/format.h>
#include <sstream>

namespace dtc {
namespace {

/// Another value for any of these would repeat some examples of the epoch and skip others.
void requireSameDataOrder(const Checkpoint &checkpoint, const DataOrder &now) {
  const DataOrder &saved = checkpoint.progress().data;
  auto compare = [&](const char *what, auto before, auto after) {
    if (before != after)
      throw InputError("{}: {} was {} and is now {}, so the data cannot continue where it stopped; "
                       "restore it, or start a new run with --from",
                       Manifest::pathIn(checkpoint.path()), what, before, after);
  };
  compare("seed", saved.seed, now.seed);
  compare("data.batch_size", saved.batchSize, now.batchSize);
  compare("data.shuffle", saved.shuffle, now.shuffle);
  compare("the number of examples in data.train", saved.examples, now.examples);
}

/// A loss scale comes and goes with the precision.
Restore restoreFor(const Setting &before, const Recipe::Train &now) {
  const Setting *precision = before.find("train.precision");
  const std::string *name = precision ? precision->as<std::string>() : nullptr;
  return name && (*name == "f16") != (now.precision == "f16") ? Restore::ForNewRun
                                                              : Restore::Everything;
}

/// As the first rank sees them, newest first.
std::vector<int64_t> agreeOnSteps(const CheckpointStore &store, Group &ranks) {
  const std::vector<int64_t> own = ranks.rank() == 0 ? store.steps() : std::vector<int64_t>();
  std::istringstream words(ranks.gather(fmt::to_string(fmt::join(own, " "))).front());
  std::vector<int64_t> steps;
  for (int64_t step = 0; words >> step;)
    steps.insert(steps.begin(), step);
  return steps;
}

/// Either all ranks get the checkpoint, or all get the same words for its damage.
std::optional<Checkpoint> openIntact(const std::string &path, Group &ranks, std::string &damage) {
  std::optional<Checkpoint> checkpoint;
  std::string own;
  try {
    checkpoint.emplace(path);
  } catch (const NewerFormat &) {
    throw;
  } catch (const InputError &error) {
    own = error.what();
  }
  damage = std::ranges::max(ranks.gather(own));
  try {
    if (damage.empty())
      checkpoint->verify(ranks);
  } catch (const InputError &error) {
    damage = error.what();
  }
  return damage.empty() ? std::move(checkpoint) : std::nullopt;
}

/// The best so far counts on only if it is still there, and best by the same measure.
bool stillCounts(const Progress::Best &best, const Recipe::Save &save,
                 const std::vector<int64_t> &steps) {
  const std::optional<Recipe::Save::Best> &now = save.best;
  return std::ranges::count(steps, best.step) > 0 &&
         (!now || (now->metric == best.metric && now->maximizes == best.maximizes));
}

} // namespace

Scalars scalarsAt(const Progress &progress) {
  return {.seed = progress.data.seed,
          .step = std::max<int64_t>(progress.step, 1),
          .totalSteps = progress.totalSteps,
          .stepsPerEpoch = progress.data.stepsPerEpoch(),
          .dataStart = progress.data.start};
}

void checkSchedule(const Recipe::Schedule &schedule, Start &start) {
  const Progress &progress = start.progress;
  if (schedule.restartAfter > progress.step)
    throw schedule.error("schedule.restart_after",
                         fmt::format("must be a step already done, but the run starts after step "
                                     "{}; start from the first phase with --from",
                                     progress.step));
  // Recipes that were carried over from PyTorch's CosineAnnealingLR rely on this.
  if (schedule.name != "cosine" || !schedule.source.empty())
    return;
  const Setting *byEpoch = schedule.find("schedule.by_epoch");
  const int64_t unit = byEpoch && byEpoch->str() == "true" ? progress.data.stepsPerEpoch() : 1;
  const int64_t last = (progress.totalSteps - schedule.restartAfter - 1) / unit;
  if (const std::optional<double> length = schedule.number("schedule.total_steps");
      length && static_cast<double>(last) > *length)
    start.warnings.emplace_back(
        schedule
            .error("schedule.total_steps",
                   "the run is longer, and past it the cosine climbs again, "
                   "as PyTorch's does; leave the key out to span the run")
            .what());
}

std::string agreeOnCheckpoint(const std::string &source, Group &ranks) {
  return ranks.gather(ranks.rank() == 0 ? findCheckpoint(source) : "").front();
}

std::string runHolding(const std::string &checkpoint) {
  return (std::filesystem::path(checkpoint) / "../..").lexically_normal();
}

// Steps count from the start of the first run, and epochs from the start of the data.
Progress Starter::progressAt(int64_t step, const DataOrder &data) const {
  const Interval length = recipe_.train.length.value_or(Interval{});
  int64_t total = length.steps(data.stepsPerEpoch());
  if (length.inEpochs && __builtin_add_overflow(total, data.start, &total))
    total = std::numeric_limits<int64_t>::max();
  return {.step = step,
          .totalSteps = total,
          .data = data,
          .recipe = recipe_.toToml(),
          .fingerprints = identity_.fingerprints};
}

void Starter::runInit(const Progress &progress) {
  for (const fb::ProgramT *init : programsOf(executor_.plan(), fb::ProgramKind::Init)) {
    executor_.run(*init, scalarsAt(progress));
    if (const std::optional<FailedCheck> failed = executor_.failedCheck(*init))
      throw InputError("{}: {}", failed->check->source, failed->cause);
  }
}

Start Starter::fromFirstValues(const DataOrder &data) {
  const PiecesByState pieces = weights::relocate(recipe_.model, executor_.plan());
  Start start{progressAt(0, data), referToFrozenWeights(executor_, pieces)};
  loadPieces(executor_, PiecesOf::AllState, pieces);
  runInit(start.progress);
  return start;
}

// Files that the recipe names come first. Without any, the checkpoint's own record does, since an
// archive may have been exported again with other first values.
void Starter::findFrozenWeights(Checkpoint &checkpoint) {
  const References references = checkpoint.references();
  if (references.empty())
    return;
  const PiecesByState pieces = weights::relocate(recipe_.model, executor_.plan());
  for (const auto &state : executor_.plan().state) {
    const auto found = references.find(state->tensor->name);
    if (found == references.end())
      continue;
    const std::string &recorded = found->second.parts.at(0).path;
    const bool isSameFile = !state->pieces.empty() && state->pieces.front()->path == recorded;
    if (std::error_code ignored;
        recipe_.model.weights.empty() && !isSameFile && std::filesystem::exists(recorded, ignored))
      continue;
    if (std::vector<StoredPart> parts = firstValueOf(*state, pieces); !parts.empty())
      checkpoint.relocate(found->first, std::move(parts));
  }
  verifyReferences(checkpoint.references(), executor_.ranks(),
                   "restore the original file, or name a copy of it in model.weights");
}

References Starter::restore(Checkpoint &checkpoint, Restore what, const Progress &progress) {
  checkpoint.requireStateOf(executor_.plan(), what);
  findFrozenWeights(checkpoint);
  loadPieces(executor_, PiecesOf::Constants);
  runInit(progress);
  checkpoint.load(executor_, what);
  References references = checkpoint.references();
  for (const auto &state : executor_.plan().state)
    if (state->trainable || state->role != fb::Role::Parameter)
      references.erase(state->tensor->name);
  return references;
}

Start Starter::fromOwn(const CheckpointStore &store, const DataOrder &data) {
  Group &ranks = executor_.ranks();
  std::vector<int64_t> steps = agreeOnSteps(store, ranks);
  if (steps.empty())
    throw InputError("{}: the run's checkpoints are gone", store.folder());
  std::optional<Checkpoint> checkpoint;
  decltype(Start::damaged) damaged;
  for (int64_t step : steps) {
    std::string damage;
    if (checkpoint = openIntact(store.pathOf(step), ranks, damage); checkpoint)
      break;
    damaged[step] = damage;
  }
  if (!checkpoint)
    throw InputError("{}; there is no intact checkpoint before it", damaged.begin()->second);
  steps.erase(steps.begin(), steps.begin() + std::ssize(damaged));

  const Progress &saved = checkpoint->progress();
  const Setting before = parseToml(saved.recipe, Manifest::pathIn(checkpoint->path()));
  const Restore what = restoreFor(before, recipe_.train);
  // First, since another batch size also gives carried state another shape.
  requireSameDataOrder(*checkpoint, data);
  checkpoint->requireStateOf(executor_.plan(), what);
  const Changes changes(*checkpoint, recipe_, identity_.fingerprints);
  if (ranks.rank() == 0) {
    for (const char *key : {Changes::kWords, Changes::kClasses})
      changes.requireSameNumbering(key);
    changes.requireSameSources(identity_.accepted, identity_.known);
  }
  DataOrder order = data;
  order.start = saved.data.start;
  const Progress now = progressAt(saved.step, order);
  if (saved.step > now.totalSteps)
    throw InputError("{}: step: the run has done {} steps, more than the {} that the recipe now "
                     "asks for",
                     Manifest::pathIn(checkpoint->path()), saved.step, now.totalSteps);
  Start start{saved, restore(*checkpoint, what, now),
              fmt::format("Resuming after step {} from {}", saved.step, checkpoint->path())};
  start.progress.totalSteps = now.totalSteps;
  start.progress.data = now.data;
  start.progress.recipe = now.recipe;
  start.progress.fingerprints = now.fingerprints;
  start.isResumed = true;
  start.damaged = std::move(damaged);
  if (ranks.any(changes.hasOtherContents("data.validation")) ||
      (saved.best && !stillCounts(*saved.best, recipe_.save, steps)))
    start.progress.best.reset();
  if (saved.totalSteps != now.totalSteps)
    start.note += fmt::format("; the schedule now spans {} steps instead of {}", now.totalSteps,
                              saved.totalSteps);
  if (const std::vector<std::string> clauses = changes.describe(); !clauses.empty())
    start.warnings.push_back(fmt::format("the run goes on after step {} with other settings: {}",
                                         saved.step, fmt::join(clauses, "; ")));
  return start;
}

Start Starter::fromOther(const std::string &path, const DataOrder &data) {
  Checkpoint checkpoint(path);
  checkpoint.verify(executor_.ranks());
  const Changes changes(checkpoint, recipe_, identity_.fingerprints);
  changes.requireSameNumbering(Changes::kWords);
  const Progress &saved = checkpoint.progress();
  DataOrder order = data;
  order.start = saved.data.start;
  const bool isSameData = order == saved.data;
  if (!isSameData)
    order.start = saved.step;
  Start start{progressAt(saved.step, order)};
  if (saved.step >= start.progress.totalSteps)
    throw recipe_.error(recipe_.train.length->inEpochs ? "train.epochs" : "train.steps",
                        fmt::format("the run would end at step {}, but {} has done {} already; the "
                                    "length counts those steps too",
                                    start.progress.totalSteps, path, saved.step));
  // Tensors of the same names and shapes do not make the same model. The data is free to differ.
  checkpoint.requireStateOf(executor_.plan(), Restore::ForNewRun);
  std::vector<std::string> accepted = identity_.accepted;
  accepted.emplace_back("data");
  if (executor_.ranks().rank() == 0)
    changes.requireSameSources(accepted, identity_.known);
  std::vector<std::string> clauses = changes.describe();
  std::erase_if(clauses, [](const std::string &each) { return !each.starts_with("model."); });
  if (!clauses.empty())
    start.warnings.push_back(
        fmt::format("{} was trained with another model: {}", path, fmt::join(clauses, "; ")));
  start.progress.inheritedSteps = saved.step;
  start.references = restore(checkpoint, Restore::ForNewRun, start.progress);
  start.note = fmt::format("Starting after step {} from {}; {}", saved.step, path,
                           isSameData ? "the same data goes on where it stopped"
                                      : "the new data starts at its beginning");
  return start;
}

Progress Starter::forEvaluation(const std::string &path) {
  Progress progress{.totalSteps = 1, .data = {.seed = recipe_.seed, .batchSize = 1, .examples = 1}};
  if (path.empty()) {
    loadPieces(executor_, PiecesOf::AllState, weights::relocate(recipe_.model, executor_.plan()));
    runInit(progress);
    return progress;
  }
  Checkpoint checkpoint(path);
  checkpoint.verify(executor_.ranks());
  const Changes changes(checkpoint, recipe_, identity_.fingerprints);
  for (const char *key : {Changes::kWords, Changes::kClasses})
    changes.requireSameNumbering(key);
  progress = checkpoint.progress();
  progress.data.seed = recipe_.seed;
  restore(checkpoint, Restore::Model, progress);
  return progress;
}

} // namespace dtc
