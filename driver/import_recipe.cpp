#include "driver/import_recipe.h"

#include "driver/data_shapes.h"

namespace dtc {

ImportedRecipe importRecipe(mlir::MLIRContext &context, const Recipe &recipe, Traced traced) {
  const std::unique_ptr<Model> model = openModel(context, recipe.model);
  const StepTables tables{
      {recipe.train, recipe.optimizer, recipe.preconditioner, recipe.schedule, recipe.log.gradNorm},
      recipe.model,
      recipe.data,
      recipe.eval};
  return importStep(context, *model, tables, resolveInputs(recipe.data, model->inputs()), traced);
}

} // namespace dtc
