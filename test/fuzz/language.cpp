// A model's source, which is parsed and run.
#include "frontends/lang/syntax/parser.h"
#include "support/file.h"
#include "test/fuzz/harness.h"
#include "test/fuzz/import.h"

void dtc::fuzz::tryInput(std::string_view input) {
  const std::string path = writeFile("model.dt", input);
  // Most inputs end here, before the library is loaded.
  lang::parse(lang::SourceFile(path, readTextFile(path), /*inLibrary=*/false));
  static const Recipe recipe = recipeOf(R"(
      model.source = "model.dt"
      data = { shapes = { x = "f32[2,4,4]", y = "i64[]" }, batch_size = 4 })");
  importWholeStep(recipe);
}
