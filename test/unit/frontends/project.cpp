#include "test/unit/frontends/project.h"

#include "llvm/ADT/StringExtras.h"

#include <fstream>
#include <unistd.h>

namespace dtc::test {
namespace {

std::string indent(std::string_view lines, size_t width) {
  std::string text;
  for (llvm::StringRef line : llvm::split(lines, '\n'))
    text += std::string(width, ' ') + line.str() + "\n";
  return text;
}

} // namespace

Project::Project()
    : folder(std::filesystem::path(testing::TempDir()) / fmt::format("dtc-project-{}", getpid())) {
  write("recipe.toml", kRecipe);
}

Project::~Project() {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

void Project::write(const std::string &name, std::string_view text) const {
  std::filesystem::create_directories((folder / name).parent_path());
  std::ofstream(folder / name) << text;
}

ImportedRecipe Project::import(std::string_view model, const std::vector<std::string> &overrides) {
  write("model.dt", model);
  return importRecipe(context, Recipe::load(folder / "recipe.toml", overrides));
}

std::string Project::errorOf(std::string_view model, const std::vector<std::string> &overrides) {
  try {
    import(model, overrides);
    return "";
  } catch (const InputError &error) {
    llvm::SmallVector<llvm::StringRef> parts;
    llvm::StringRef(error.what()).split(parts, folder.string() + "/");
    return llvm::join(parts, "");
  }
}

std::string Project::modelWith(std::string_view body, std::string_view forward) {
  return fmt::format("from nn import *\nmodule Net():\n{}    w = Parameter(ones(3))\n"
                     "    def forward(x, y):\n{}",
                     indent(body, 4), indent(forward, 8));
}

} // namespace dtc::test
