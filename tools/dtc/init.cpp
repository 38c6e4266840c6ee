#include "tools/dtc/init.h"

#include "formats/recipe/recipe.h"
#include "frontends/lang/eval/interpreter.h"
#include "support/file.h"
#include "support/nearest_name.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

namespace dtc {
namespace {

namespace fs = std::filesystem;

/// Contents, by path inside the project.
using Files = std::map<fs::path, std::string>;

fs::path modelsFolder() { return lang::libraryFolder().parent_path(); }

fs::path pathOfRecipe(const std::string &name) {
  return modelsFolder() / "recipes" / (name + ".toml");
}

std::vector<std::string> shippedRecipes() {
  const fs::path folder = modelsFolder() / "recipes";
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, error))
    if (entry.path().extension() == ".toml")
      names.push_back(entry.path().stem());
  if (error)
    throw RunError("{}: cannot read the shipped recipes: {}", folder.string(), error.message());
  llvm::sort(names);
  return names;
}

std::string firstSentenceOf(llvm::StringRef recipe) {
  std::string comment;
  for (; recipe.starts_with("# "); recipe = recipe.split('\n').second)
    comment += recipe.split('\n').first.drop_front(2).str() + " ";
  return comment.substr(0, std::min(comment.find(". "), comment.find(": ")));
}

/// Adds a file of the models' folder, and what it imports from there rather than from the library.
void addModelFile(const fs::path &relative, Files &files) {
  const auto [added, isNew] = files.try_emplace(relative, readTextFile(modelsFolder() / relative));
  if (!isNew || relative.extension() != ".dt")
    return;
  const llvm::Regex statement("^ *(from|import) +([A-Za-z0-9_.]+)");
  for (const llvm::StringRef line : llvm::split(added->second, '\n')) {
    llvm::SmallVector<llvm::StringRef> groups;
    if (!statement.match(line, &groups))
      continue;
    std::string name = groups[2].str();
    std::ranges::replace(name, '.', '/');
    const fs::path beside = relative.parent_path() / (name + ".dt");
    if (std::error_code ignored; fs::is_regular_file(modelsFolder() / beside, ignored))
      addModelFile(beside, files);
  }
}

/// The recipe lies a folder below its models, and in the project beside them. Its text is edited,
/// and not printed anew, to keep the comments.
Files filesOfProject(const std::string &name) {
  constexpr std::string_view kUp = "\"../";
  Files files;
  std::string text = readTextFile(pathOfRecipe(name));
  for (size_t at = 0; (at = text.find(kUp, at)) != std::string::npos; ++at) {
    const size_t start = at + kUp.size();
    const std::string relative = text.substr(start, text.find('"', start) - start);
    if (std::error_code ignored; fs::is_regular_file(modelsFolder() / relative, ignored)) {
      addModelFile(relative, files);
      text.replace(at, kUp.size(), "\"");
    }
  }
  files["recipe.toml"] = std::move(text);
  return files;
}

void writeNewFiles(const fs::path &folder, const Files &files) {
  std::error_code error;
  for (const fs::path &relative : llvm::make_first_range(files))
    if (fs::exists(fs::symlink_status(folder / relative, error)))
      throw InputError("{}: this file would be lost; start the project in another folder",
                       (folder / relative).string());
  for (const auto &[relative, contents] : files) {
    const fs::path path = folder / relative;
    if (fs::create_directories(path.parent_path(), error); error)
      throw InputError("{}: cannot create the folder: {}", path.parent_path().string(),
                       error.message());
    writeFileAtomically(path, contents);
  }
}

/// As one word for a shell.
std::string shellWord(const fs::path &path) {
  std::string text = (path.native().starts_with('-') ? "./" : "") + path.string();
  if (llvm::Regex("^[-A-Za-z0-9_./+]+$").match(text))
    return text;
  return fmt::format("'{}'", llvm::join(llvm::split(text, '\''), R"('\'')"));
}

std::string nextSteps(const fs::path &folder, const std::string &recipe,
                      const std::string &program) {
  const Setting settings = parseToml(recipe, "recipe.toml");
  const Setting *train = settings.find("data.train");
  std::string lines = folder == "." ? "" : fmt::format("  cd {}\n", shellWord(folder));
  if (recipe.find("\"data/") != std::string::npos)
    lines += fmt::format("  {} recipe.toml\n", shellWord(modelsFolder() / "datasets/prepare.py"));
  if (train == nullptr)
    lines +=
        fmt::format("  {0} compile recipe.toml -o job.plan && {0} inspect job.plan\n", program);
  return lines + fmt::format("  {} train recipe.toml --out run{}\n", program,
                             train == nullptr ? " --set data.train=PATH" : "");
}

} // namespace

std::string listShippedRecipes() {
  const std::vector<std::string> names = shippedRecipes();
  size_t width = 0;
  for (const std::string &name : names)
    width = std::max(width, name.size());
  std::string lines;
  for (const std::string &name : names)
    lines +=
        fmt::format("{:{}}  {}\n", name, width, firstSentenceOf(readTextFile(pathOfRecipe(name))));
  return lines;
}

std::string startProject(const std::string &name, const std::string &folder,
                         const std::string &program) {
  const std::vector<std::string> names = shippedRecipes();
  if (!llvm::is_contained(names, name))
    throw InputError("there is no shipped recipe '{}' (`{} init` lists them){}", name, program,
                     didYouMean(name, names));
  const Files files = filesOfProject(name);
  writeNewFiles(folder, files);
  std::vector<std::string> written;
  for (const fs::path &relative : llvm::make_first_range(files))
    written.push_back(relative);
  return fmt::format("Wrote {} in {}. Next:\n\n{}", fmt::join(written, ", "), folder,
                     nextSteps(folder, files.at("recipe.toml"), program));
}

} // namespace dtc
