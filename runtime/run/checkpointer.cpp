#include "runtime/run/checkpointer.h"

#include "formats/plan/plan_file.h"
#include "runtime/run/migration.h"

namespace dtc {

Checkpointer::Checkpointer(Executor &executor, const RunOptions &options, const Settings &settings)
    : executor_(executor), options_(options), settings_(settings),
      provenance_(Provenance::fromJson(executor.plan().provenance, options.plan)) {
  hasOwnCheckpoint_ =
      ranks().any(options.resume && ranks().rank() == 0 &&
                  !RunFolder::storeOf(options.out, settings.recipe.save.dir).steps().empty());
  if (!options.from.empty() && !hasOwnCheckpoint_)
    inherited_ = agreeOnCheckpoint(options.from, ranks());
}

data::EarlierRun Checkpointer::earlierRun() const {
  using Use = data::EarlierRun::Use;
  if (hasOwnCheckpoint_)
    return {options_.out, Use::Resume};
  return {inherited_.empty() ? "" : runHolding(inherited_),
          options_.trains() ? Use::StartFrom : Use::Evaluate};
}

Start Checkpointer::start(DataIdentity data) {
  data_ = std::move(data);
  identity_ = {.fingerprints = data_.fingerprints, .accepted = options_.accept};
  identity_.fingerprints.insert(provenance_.fingerprints.begin(), provenance_.fingerprints.end());
  if (!options_.out.empty() && ranks().rank() == 0) {
    folder_.emplace(options_.out, options_.resume).claimCheckpoints(settings_.recipe.save.dir);
    for (const auto &file : data_.names)
      folder_->requireFree(file.first);
    identity_.known = folder_->record().provenance.fingerprints;
    if (folder_->record().awaitsMending)
      identity_.accepted.emplace_back("data");
  }
  Start start = load();
  checkSchedule(settings_.recipe.schedule, start);
  if (!options_.out.empty())
    saver_.emplace(executor_, CheckpointStore::ofRun(options_.out), std::move(start.references),
                   settings_.recipe.save.keep);
  if (start.isResumed)
    savedStep_ = start.progress.step;
  return start;
}

Start Checkpointer::load() {
  Starter starter(executor_, settings_.recipe, identity_);
  if (hasOwnCheckpoint_)
    return starter.fromOwn(saver_ ? saver_->store()
                                  : RunFolder::storeOf(options_.out, settings_.recipe.save.dir),
                           data_.order);
  return inherited_.empty() ? starter.fromFirstValues(data_.order)
                            : starter.fromOther(inherited_, data_.order);
}

void Checkpointer::begin(Start &start) {
  // A run that cannot start on some rank leaves the files of an earlier one as they are.
  ranks().barrier();
  if (!folder_)
    return;
  RunRecord &record = folder_->record();
  record.provenance = {provenance_.written, allOverrides(), start.progress.fingerprints};
  record.compiled = executor_.plan().recipe;
  record.awaitsMending = false;
  folder_->begin();
  start.progress.run = record.id;
  if (options_.keepsPlan) {
    const std::string path = RunFolder::planPathIn(options_.out);
    if (const std::optional<std::string> kept = keepOlderPlan(path))
      start.warnings.push_back(fmt::format(
          "{}: this plan had an older format, and a new one replaces it; the old one is now {}",
          path, *kept));
    writePlan(executor_.plan(), path);
  }
  for (const auto &[name, contents] : data_.names)
    writeFileAtomically(folder_->pathOf(name), contents);
  for (const auto &[step, damage] : start.damaged)
    start.warnings.push_back(
        fmt::format("{}. Using step {} instead; the damaged checkpoint is now {}", damage,
                    start.progress.step, saver_->store().setAside(step)));
  recordFirstSave();
}

Progress Checkpointer::reload() {
  if (saver_)
    settle();
  return load().progress;
}

Progress Checkpointer::startEvaluation(Fingerprints numbering) {
  return Starter(executor_, settings_.recipe, {std::move(numbering)}).forEvaluation(inherited_);
}

void Checkpointer::loadWeights(int64_t step) {
  settle();
  Starter(executor_, settings_.recipe, {}).forEvaluation(pathOf(step));
}

Overrides Checkpointer::allOverrides() const {
  Overrides all = provenance_.overrides;
  for (const std::string &assignment : settings_.recipe.overrides)
    addOverride(all, assignment);
  return all;
}

void Checkpointer::recordOverrides() {
  if (Overrides all = allOverrides(); folder_ && all != folder_->record().provenance.overrides) {
    folder_->record().provenance.overrides = std::move(all);
    folder_->record().write(folder_->path());
  }
}

void Checkpointer::recordFirstSave() {
  if (!folder_ || folder_->record().hasSaved)
    return;
  folder_->follow();
  folder_->record().hasSaved = !CheckpointStore::ofRun(folder_->path()).steps().empty();
  if (folder_->record().hasSaved)
    folder_->record().write(folder_->path());
}

void Checkpointer::save(const Progress &progress, bool inBackground) {
  follow();
  recordOverrides();
  saver_->save(progress, inBackground);
  savedStep_ = progress.step;
  hasOwnCheckpoint_ = progress.step > 0;
  recordFirstSave();
}

void Checkpointer::amend(const Progress &progress) {
  settle();
  recordOverrides();
  if (!folder_)
    return;
  Manifest manifest = Manifest::read(pathOf(progress.step));
  if (std::exchange(manifest.progress, progress) != progress)
    manifest.write(pathOf(progress.step));
}

void Checkpointer::poll() {
  saver_->check();
  if (savedStep_)
    recordFirstSave();
}

void Checkpointer::settle() {
  follow();
  saver_->settle();
  recordFirstSave();
}

void Checkpointer::follow() {
  if (folder_)
    folder_->follow();
  saver_->moveTo(CheckpointStore::ofRun(ranks().gather(folder_ ? folder_->path() : "").front()));
}

void Checkpointer::stopReferringTo(const std::string &name) {
  if (!saver_ || !saver_->references().contains(name))
    return;
  settle();
  References references = saver_->references();
  references.erase(name);
  CheckpointStore store = saver_->store();
  saver_.emplace(executor_, std::move(store), std::move(references), settings_.recipe.save.keep);
}

void Checkpointer::expectMending() {
  if (!folder_)
    return;
  folder_->record().awaitsMending = true;
  folder_->record().write(folder_->path());
}

} // namespace dtc
