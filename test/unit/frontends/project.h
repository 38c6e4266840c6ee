// A scratch folder with a recipe and its model, as a user would write them.
#pragma once

#include "driver/import_recipe.h"

#include <filesystem>
#include <gmock/gmock.h>

namespace dtc::test {

class Project : public testing::Test {
protected:
  /// Takes inputs `x` of f32[3] and `y` of i64[], in batches of 4.
  static constexpr std::string_view kRecipe = R"([model]
source = "model.dt"
[data]
batch_size = 4
shapes = { x = "f32[3]", y = "i64[]" }
)";
  /// The parameters are body.weight, body.bias, head.weight and head.bias.
  static constexpr std::string_view kClassifier = R"(from nn import *
module Classifier():
    body, head = Linear(3, 5), Linear(5, 2)
    def forward(x, y):
        return cross_entropy(head(relu(body(x))), y)
)";

  Project();
  ~Project() override;

  void write(const std::string &name, std::string_view text) const;
  /// Writes model.dt, and imports recipe.toml, which is kRecipe unless a test wrote another.
  ImportedRecipe import(std::string_view model, const std::vector<std::string> &overrides = {});
  /// The message of the InputError that `import` throws, without the folder; empty if none.
  std::string errorOf(std::string_view model, const std::vector<std::string> &overrides = {});
  /// A model with the lines `body` and a parameter `w` of f32[3], whose forward(x, y) has the lines
  /// `forward`. The first of `body` is line 3.
  static std::string modelWith(std::string_view body, std::string_view forward);

  std::filesystem::path folder;
  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

} // namespace dtc::test
