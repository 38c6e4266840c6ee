#include "runtime/run/migration.h"

#include "formats/plan/plan_file.h"
#include "formats/plan/shard.h"
#include "formats/recipe/provenance.h"
#include "runtime/launch/compiler_process.h"
#include "runtime/run/settings.h"
#include "support/file.h"

#include <cstdlib>
#include <filesystem>

namespace dtc {
namespace {

namespace fs = std::filesystem;

/// A folder of this process's own, which goes with all that is in it.
class TemporaryFolder {
public:
  TemporaryFolder() : path_(fs::temp_directory_path() / "dtc-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr)
      throw RunError("{}: cannot create the folder: {}", path_, systemError());
  }
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string &path() const { return path_; }

private:
  std::string path_;
};

/// The run's overrides of keys that need no compiling. The compiler gets them too, because it may
/// look at the data and the weights, which they may have moved.
Overrides overridesOfRun(const RunOptions &options, const std::string &text, const Recipe &recipe) {
  Overrides overrides =
      StandingOverrides::of(options, parseToml(text, options.plan), /*isOfPlan=*/true).overrides;
  overrides.insert(overrides.end(), options.overrides.begin(), options.overrides.end());
  std::erase_if(overrides, [&](const std::string &assignment) {
    return recipe.useOf(keyOf(assignment)) == KeyUse::Compiled;
  });
  return overrides;
}

/// Returns the contents of a new plan's file. `text` is the recipe in the old one.
std::string compileAgain(const RunOptions &options, const std::string &text) {
  if (!hasCompiler())
    throw InputError("{0}: the plan has an older format, and no compiler is installed here; run "
                     "`dtc compile {0} -o NEW.plan` where there is one, and use that plan",
                     options.plan);
  const Recipe recipe = Recipe::parse(text, options.plan);
  requireSourceFiles(recipe, options.plan);
  const TemporaryFolder folder;
  const CompilerCall call{.recipe = options.plan,
                          .plan = folder.path() + "/plan",
                          .overrides = overridesOfRun(options, text, recipe),
                          .sparesStandardOutput = true};
  try {
    call.run();
  } catch (const InputError &error) {
    throw InputError("{}. This came up because {} has an older format, and must be compiled again",
                     error.what(), options.plan);
  }
  // The overrides belong to the run, which can still end them, so the plan must not claim them.
  fb::PlanT plan = readPlan(call.plan);
  plan.recipe = text;
  plan.provenance =
      Provenance{text, {}, Provenance::fromJson(plan.provenance, call.plan).fingerprints}.toJson();
  return serializePlan(plan);
}

} // namespace

int ranksOfPlan(const std::string &path) {
  if (const std::optional<std::string> text = recipeOfOlderPlan(path))
    return static_cast<int>(Recipe::parse(*text, path).parallel.ranks());
  return Mesh::of(readPlan(path)).ranks();
}

OpenedPlan openPlan(const RunOptions &options, Group &ranks) {
  const std::optional<std::string> text = recipeOfOlderPlan(options.plan);
  if (!text)
    return {readPlan(options.plan)};
  Outcome outcome;
  std::string contents;
  try {
    if (ranks.rank() == 0)
      contents = compileAgain(options, *text);
  } catch (const std::exception &exception) {
    outcome = Outcome::of(exception);
  }
  throwIfFailed(ranks.gather(encodeOutcome(outcome)).front());
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/plan";
  writeFileAtomically(path, ranks.gather(contents).front());
  return {readPlan(path), describeMigration(options.plan)};
}

std::string describeMigration(const std::string &path) {
  return fmt::format("{0}: the plan has an older format, so it is compiled again from its recipe "
                     "and the model's files as they are now; `dtc compile {0} -o NEW.plan` does "
                     "that once for all",
                     path);
}

void requireSourceFiles(const Recipe &recipe, const std::optional<std::string> &plan) {
  for (const auto &[key, path] : recipe.sourceFiles())
    if (std::error_code ignored; recipe.origin(key) != kCommandLine && !fs::exists(path, ignored))
      throw recipe.error(
          key, fmt::format(
                   "{} is missing, and compiling again needs it; restore it, or {}", path,
                   plan ? fmt::format("run `dtc compile {} -o NEW.plan --set {}=PATH`", *plan, key)
                        : fmt::format("say where it is with --set {}=PATH", key)));
}

std::optional<std::string> keepOlderPlan(const std::string &path) {
  try {
    if (!recipeOfOlderPlan(path))
      return std::nullopt;
  } catch (const InputError &) {
    // There is no such file, or nothing in it could ever be read again.
    return std::nullopt;
  }
  std::string kept = path + ".old";
  std::error_code ignored;
  for (int number = 2; fs::exists(kept, ignored); ++number)
    kept = fmt::format("{}.old-{}", path, number);
  const InputFile file(path);
  writeFileAtomically(kept, file.read(0, file.size()));
  return kept;
}

} // namespace dtc
