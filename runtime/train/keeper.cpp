#include "runtime/train/keeper.h"

#include "formats/plan/plan_file.h"
#include "runtime/launch/job.h"

#include <algorithm>

namespace dtc {
namespace {

/// The overrides of earlier commands that the plan does not have compiled in.
Overrides standingOnPlan(const fb::PlanT &plan, const Overrides &compiled,
                         const RunOptions &options) {
  // `dtc train` has compiled all of them in.
  if (options.keepsPlan)
    return {};
  for (const std::string &key : options.unset)
    if (std::ranges::count(compiled, key, keyOf) > 0)
      throw InputError("--unset: {}: this override is compiled into the plan; compile it again, or "
                       "give another value with --set",
                       key);
  Overrides standing =
      standingOverridesOf(options, parseToml(plan.recipe, options.plan), /*isOfPlan=*/true);
  std::erase_if(standing, [&](const auto &each) { return std::ranges::count(compiled, each) > 0; });
  return standing;
}

Overrides joined(Overrides earlier, const Overrides &later) {
  for (const std::string &assignment : later)
    addOverride(earlier, assignment);
  return earlier;
}

} // namespace

Overrides standingOverridesOf(const RunOptions &options, const Setting &now, bool isOfPlan) {
  const std::optional<RunRecord> record =
      options.resume ? RunRecord::read(options.out) : std::nullopt;
  if (!record)
    return {};
  Overrides earlier = record->provenance.overrides;
  // No error, since a scheduler repeats the same command for each allocation.
  for (const std::string &key : options.unset)
    if (std::erase_if(earlier, [&](const auto &each) { return keyOf(each) == key; }) == 0 &&
        isFirstProcess())
      fmt::print(stderr, "warning: --unset: {}: the run has no override of this key\n", key);
  const Setting before = parseToml(isOfPlan ? record->compiled : record->provenance.written,
                                   std::filesystem::path(options.out) / RunRecord::kFile);
  return standingOverrides(std::move(earlier), before, now, options.overrides);
}

Keeper::Keeper(const fb::PlanT &plan, RunOptions options, Group &ranks)
    : plan_(plan), options_(std::move(options)), ranks_(ranks),
      provenance_(Provenance::of(plan, options_.plan)) {
  const Overrides standing = standingOnPlan(plan, provenance_.overrides, options_);
  overrides_ = standing;
  overrides_.insert(overrides_.end(), options_.overrides.begin(), options_.overrides.end());
  explainingOverrides(standing, [&] { settings_ = Settings::of(plan, options_.plan, overrides_); });

  hasOwnCheckpoint_ =
      ranks.any(options_.resume && ranks.rank() == 0 &&
                !RunFolder::storeOf(options_.out, settings_.recipe.save.dir).steps().empty());
  if (!options_.from.empty() && !hasOwnCheckpoint_)
    inherited_ = agreeOnCheckpoint(options_.from, ranks);
}

void Keeper::override(const std::string &assignment) {
  Overrides overrides = joined(overrides_, {assignment});
  settings_ = Settings::of(plan_, options_.plan, overrides);
  overrides_ = std::move(overrides);
}

data::EarlierRun Keeper::earlierRun() const {
  if (hasOwnCheckpoint_)
    return {options_.out, data::EarlierRun::Use::Resume};
  return {inherited_.empty() ? "" : runHolding(inherited_)};
}

Start Keeper::start(Executor &executor, Data data) {
  const Recipe &recipe = settings_.recipe;
  Starter::Identity identity{.fingerprints = std::move(data.fingerprints),
                             .accepted = options_.accept};
  identity.fingerprints.insert(provenance_.fingerprints.begin(), provenance_.fingerprints.end());
  if (!options_.out.empty() && ranks_.rank() == 0) {
    folder_.emplace(options_.out, options_.resume).claimCheckpoints(recipe.save.dir);
    names_ = std::move(data.names);
    for (const auto &file : names_)
      folder_->requireFree(file.first);
    identity.known = folder_->record().provenance.fingerprints;
    if (folder_->record().awaitsMending)
      identity.accepted.emplace_back("data");
  }

  Starter starter(executor, recipe, std::move(identity));
  Start start = hasOwnCheckpoint_
                    ? starter.fromOwn(RunFolder::storeOf(options_.out, recipe.save.dir), data.order)
                : inherited_.empty() ? starter.fromFirstValues(data.order)
                                     : starter.fromOther(inherited_, data.order);
  checkSchedule(recipe, start);
  return start;
}

void Keeper::begin(Start &start) {
  // A run that cannot start on some rank leaves the files of an earlier one as they are.
  ranks_.barrier();
  if (folder_) {
    RunRecord &record = folder_->record();
    record.provenance = {provenance_.written,
                         joined(provenance_.overrides, settings_.recipe.overrides),
                         start.progress.fingerprints};
    record.compiled = plan_.recipe;
    record.awaitsMending = false;
    folder_->begin();
    start.progress.run = record.id;
    if (options_.keepsPlan)
      writePlan(plan_, RunFolder::planPathIn(options_.out));
    for (const auto &[name, contents] : names_)
      writeFileAtomically(folder_->pathOf(name), contents);
    for (const auto &[step, damage] : start.damaged)
      fmt::print(stderr, "warning: {}. Using step {} instead; the damaged checkpoint is now {}\n",
                 damage, start.progress.step, CheckpointStore::ofRun(options_.out).setAside(step));
    noteSaves();
  }
  if (ranks_.rank() == 0)
    for (const std::string &warning : start.warnings)
      fmt::print(stderr, "warning: {}\n", warning);
}

void Keeper::follow(Saver &saver) {
  if (folder_)
    folder_->follow();
  saver.moveTo(CheckpointStore::ofRun(ranks_.gather(folder_ ? folder_->path() : "").front()));
}

void Keeper::save(Saver &saver, const Progress &progress, bool inBackground) {
  follow(saver);
  if (Overrides overrides = joined(provenance_.overrides, settings_.recipe.overrides);
      folder_ && overrides != folder_->record().provenance.overrides) {
    folder_->record().provenance.overrides = std::move(overrides);
    folder_->record().write(folder_->path());
  }
  saver.save(progress, inBackground);
  noteSaves();
}

void Keeper::noteSaves() {
  if (!folder_ || folder_->record().hasSaved)
    return;
  folder_->follow();
  folder_->record().hasSaved = !CheckpointStore::ofRun(folder_->path()).steps().empty();
  if (folder_->record().hasSaved)
    folder_->record().write(folder_->path());
}

void Keeper::expectMending() {
  if (!folder_)
    return;
  folder_->record().awaitsMending = true;
  folder_->record().write(folder_->path());
}

} // namespace dtc
