// Mixed precision.

include "compiler/pass_base.td"

def ScaleLoss : ModulePass<"scale-loss"> {
  let summary = "Scales the loss of each training step, and skips a step whose gradients overflow";
  let description = [{
    The backward pass starts from the scaled loss, and the update sees unscaled gradients. Each write
    gets the predicate that the parameters' gradients are finite, except those of `per_row` state.
    The scale and its count of good steps are new states, and `loss_scale` and `skipped` new outputs.

    The runtime supplies the scalars `init_scale`, `growth_factor`, `backoff_factor` and
    `growth_interval`.

    ```mlir
    %g = graph.gradient %loss wrt %w
    graph.write @w, %next
    // becomes
    %g = (graph.gradient (%loss * %scale) wrt %w) / %scale
    graph.write @w, %next if %finite
    ```
  }];
  let options = [
    Option<"settings", "settings", "std::string", "", "What the names of the scalars begin with">,
  ];
}

def LowerPrecision : ModulePass<"lower-precision"> {
  let summary = "Rounds what enters and leaves the model's products to 16 bits";
  let description = [{
    A rounding is a cast to 16 bits and back, so the graph stays f32 and autodiff rounds the
    gradients in the same places. A weight that is multiplied or looked up is read in 16 bits: a
    trained one from a copy that the update writes, and a frozen one from its only state. The
    gradient of a weight is not rounded.
  }];
  let options = [
    Option<"type", "type", "std::string", "\"bf16\"", "f16 or bf16">,
    ListOption<"keep", "keep", "std::string", "Globs over the modules to leave in f32">,
  ];
}

def NarrowProducts : ModulePass<"narrow-products"> {
  let summary = "Lets products, and ops that only move elements, work on 16-bit tensors";
  let description = [{
    Wherever such an op reads widened tensors, it reads their 16-bit sources instead. A product
    keeps its f32 result. No value changes.
  }];
}

def CompressGradients : ModulePass<"compress-gradients"> {
  let summary = "Scales and rounds the parameters' gradients for their way between ranks";
  let description = [{
    Each of the n data ranks sends its term times n / predivisor in `type`, and the sum is widened
    and scaled back. Sums that the backward pass itself needs, as batch norm's, stay as they are.
  }];
  let options = [
    Option<"type", "type", "std::string", "\"f32\"", "f32, f16 or bf16">,
    Option<"predivisor", "predivisor", "double", "1", "Divides each rank's mean gradient">,
  ];
}
