// A recipe. One that is accepted must mean the same once it is written out, as a run keeps it.
#include "test/fuzz/harness.h"

void dtc::fuzz::tryInput(std::string_view input) {
  const std::string written = Recipe::load(writeFile("recipe.toml", input)).toToml();
  std::string again;
  try {
    again = recipeOf(written).toToml();
  } catch (const InputError &error) {
    throw std::logic_error(error.what());
  }
  if (again != written)
    throw std::logic_error(fmt::format("{}\nbecame\n{}", written, again));
}
