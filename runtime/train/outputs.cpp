#include "runtime/train/outputs.h"

#include "runtime/run/run_folder.h"
#include "support/outputs.h"

namespace dtc {

void guardOutput(const std::string &output, const std::string &out) {
  if (output.empty())
    return;
  RunFolder::requireNotOwned(output, out);
  declareOutput(output);
}

void requireNotInRecipe(const std::string &output, const std::string &recipe) {
  const Setting settings = parseToml(recipe, "");
  // Resolving has made every path absolute.
  for (const std::string &key : differingKeys(settings, Setting())) {
    const Setting *setting = settings.find(key);
    const std::string *path = setting ? setting->as<std::string>() : nullptr;
    if (std::error_code absent;
        path && path->starts_with('/') && std::filesystem::equivalent(*path, output, absent))
      throw wouldBeLost(output, key);
  }
}

} // namespace dtc
