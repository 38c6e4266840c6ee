// Doing less work for the same result.

include "compiler/pass_base.td"

def Simplify : ModulePass<"simplify"> {
  let summary = "Merges equal ops, applies the ops' own rewrites, and removes what is unused";
}

def SkipUnread : ModulePass<"skip-unread"> {
  let summary = "Computes products only at the positions that slices and gathers read";
  let description = [{
    Where only a class token leaves a transformer, its last queries and MLP are those of that
    token alone. Only the layers that a `graph.gradient` asks about keep their `graph.layer`.

    ```mlir
    %h = graph.dot %x, %w ... -> tensor<2x16x8xf32>
    %first = graph.slice %h from [0, 0, 0] ... -> tensor<2x1x8xf32>
    // becomes
    %x0 = graph.slice %x from [0, 0, 0] ... -> tensor<2x1x4xf32>
    %first = graph.dot %x0, %w ... -> tensor<2x1x8xf32>
    ```
  }];
}

def ThinScatters : ModulePass<"thin-scatters"> {
  let summary = "Keeps only the rows of an embedding's gradient that were looked up";
  let description = [{
    Where a scatter leaves most rows zero, ranks exchange its entries instead of its result, and the
    update gathers from a table of the other rows. One that is added to a tensor is added last.

    ```mlir
    %g = graph.scatter %updates at %indices ... -> tensor<4096x16xf32>    // 8 entries
    // becomes, where %slots numbers the rows that occur from 1, and has 0 for the others,
    %own = graph.gather %slots[%indices] ... -> tensor<8xi64>
    %table = graph.scatter %updates at %own ... -> tensor<9x16xf32>
    %g = graph.gather %table[%slots] ... -> tensor<4096x16xf32>         // Fusion never stores it.
    ```
  }];
  let options = [Option<"compacts", "compacts", "bool", "true", "Let the update gather">];
  let dependentDialects = ["dist::DistDialect"];
}

def ChunkRows : ModulePass<"chunk-rows"> {
  let summary = "Computes logits, their loss and their gradients for a chunk of rows at a time";
  let description = [{
    The row-wise ops around a product with a wide result move into a `graph.loop`, unless a wide
    tensor is needed as a whole. If masks show that some rows add nothing to any result, the others
    come first, and the loop stops after them.

    ```mlir
    %logits = graph.dot %x, %w ... -> tensor<8x16xf32>
    %top = graph.reduce max %logits [1] ... -> tensor<8xf32>
    %loss = graph.reduce sum %top [0] ... -> tensor<f32>
    // becomes a loop of two iterations, which carries %loss, around
    %chunk = graph.gather %x[%rows] ... -> tensor<4x4xf32>
    %logits = graph.dot %chunk, %w ... -> tensor<4x16xf32>
    %top = graph.reduce max %logits [1] ... -> tensor<4xf32>
    %part = graph.reduce sum %top [0] ... -> tensor<f32>
    %next = graph.map add(%loss, %part) : tensor<f32>
    ```
  }];
  let options = [
    Option<"mostRows", "rows", "int64_t", "0", "The most of one chunk; 0 for what suits the target">,
  ];
  let dependentDialects = ["dist::DistDialect"];
}
