// Attention masks.

include "compiler/pass_base.td"

def RecognizeMasks : ModulePass<"recognize-masks"> {
  let summary = "Turns the parts of an attention mask into a band, positions and segments";
  let description = [{
    It follows the ops that compute the mask, and proves each part from them. Whatever it cannot
    prove stays in the mask, with only the dimensions along which it varies. With
    `%mask[b, i, j] = (j <= i) & (j > i - 4) & %padding[b, j]`:

    ```mlir
    graph.attention %q, %k, %v mask %mask scale 0.5
    // becomes
    %keys = graph.broadcast %padding [0, 2]
    graph.attention %q, %k, %v mask %keys scale 0.5 left 3 right 0
    ```
  }];
}
