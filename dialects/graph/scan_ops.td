// Recurrences (scan_ops.cpp).

#ifndef DTC_SCAN_OPS
#define DTC_SCAN_OPS

include "dialects/graph/control_ops.td"

def Graph_ScanOp : Graph_Op<"scan", [Pure, IsolatedFromAbove, SingleBlock, NoTerminator,
    Graph_Control, Costed, DeclareOpInterfaceMethods<Graph_Interpretable>,
    DeclareOpInterfaceMethods<Graph_Shardable, ["localize"]>]> {
  let summary = "Runs its body once for each of `steps` time steps, and hands a state along";
  let description = [{
    The inputs are, in this order:

    - `carried` first values. The body's argument is the current value, and it yields the next.
    - `sliced` tensors, whose dimension 0 is time. The body's argument is the entry of its step.
    - Invariants, which the body reads as they are.

    The results are the last carried values, and then whatever else the body yields, stacked along
    a new dimension 0. With `reverse` the last step runs first; entry t of each sliced input and of
    each stacked result still belongs to step t.

    Unlike a `graph.loop`, it is a primitive from the import on. It has a gradient, and it can be
    split along any index but time that passes through the whole body without being summed over.

    ```mlir
    %last, %sums = graph.scan 8 (%zeros, %xs) carried 1 sliced 1
        : (tensor<2xf32>, tensor<8x2xf32>) -> (tensor<2xf32>, tensor<8x2xf32>) {
      %sum = graph.argument 0 : tensor<2xf32>
      %x = graph.argument 1 : tensor<2xf32>
      %next = graph.map add(%sum, %x) : tensor<2xf32>
      graph.yield %next, %next : tensor<2xf32>, tensor<2xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, SI64Attr:$steps, SI64Attr:$carried,
                       SI64Attr:$sliced, UnitAttr:$reverse);
  let results = (outs Variadic<Graph_Tensor>:$results);
  let regions = (region SizedRegion<1>:$code);
  let assemblyFormat = [{
    $steps (`reverse` $reverse^)? ` ` `(` $inputs `)` `carried` $carried `sliced` $sliced
    `:` functional-type($inputs, results) attr-dict-with-keyword $code
  }];
  let hasRegionVerifier = 1;
  let hasCanonicalizeMethod = 1;
  let extraClassDeclaration = [{
    /// These three take the number of an input.
    bool isCarried(int64_t input) { return input < getCarried(); }
    bool isInvariant(int64_t input) { return input >= getCarried() + getSliced(); }
    bool isSliced(int64_t input) { return !isCarried(input) && !isInvariant(input); }
    bool isStacked(int64_t result) { return result >= getCarried(); }
  }];
}

#endif
