// Conditions and loops (control_ops.cpp).
//
// Each has two forms. Until sharding is done a program is one flat list of pure ops, so no earlier
// pass needs to know of either. Regions are formed last, from what the flat ops need.

#ifndef DTC_CONTROL_OPS
#define DTC_CONTROL_OPS

include "dialects/graph/graph_ops.td"

//===--- The flat forms ---===//

def Graph_WhenOp : Graph_Primitive<"when", [AllTypesMatch<["value", "otherwise", "result"]>],
                                   ["carriesPendingSum"]> {
  let summary = "`value` if the predicate holds, and `otherwise` if not";
  let description = [{
    Unlike a select, it promises that what only `value` needs is computed only if the predicate
    holds. `otherwise` is always computed, and is kept in place.

    ```mlir
    %next = graph.when %refresh, %new, %old : tensor<4x4xf32>
    ```
  }];
  let arguments = (ins Graph_Predicate:$predicate, Graph_Tensor:$value, Graph_Tensor:$otherwise);
  let assemblyFormat = "$predicate `,` $value `,` $otherwise attr-dict `:` type($result)";
  let hasVerifier = 0;
  let hasCanonicalizeMethod = 1;
}

def Graph_IterationOp : Graph_Op<"iteration", [Pure]> {
  let summary = "The number of the current iteration, from 0";
  let description = [{
    In a `graph.loop` it counts the loop's iterations. In a flat program it counts the micro-batches,
    and whatever depends on it *varies*: it has a value for each of them.
  }];
  let results = (outs Graph_Counter:$result);
  let assemblyFormat = "attr-dict";
}

def Graph_AccumulateOp : Graph_Op<"accumulate", [Pure, AllTypesMatch<["term", "result"]>,
    DeclareOpInterfaceMethods<Graph_Shardable, ["carriesPendingSum"]>]> {
  let summary = "Reduces the values that `term` has for the micro-batches; the result does not vary";
  let description = [{
    ```mlir
    %gradient = graph.accumulate sum %term : tensor<4xf32>
    ```
  }];
  let arguments = (ins Graph_Reduction:$reduction, Graph_Tensor:$term);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$reduction $term attr-dict `:` type($result)";
}

def Graph_CarriedOp : Graph_Op<"carried", [Pure, AllTypesMatch<["first", "result"]>]> {
  let summary = "`first` for the first micro-batch, and then what its `graph.carry` handed on";
  let arguments = (ins Graph_Tensor:$first);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$first attr-dict `:` type($result)";
}

def Graph_CarryOp : Graph_Op<"carry", [Pure, AllTypesMatch<["carried", "next", "result"]>]> {
  let summary = "Hands `next` on to the next micro-batch; the result is the last one";
  let description = [{
    ```mlir
    %mean = graph.carried %before : tensor<4xf32>
    ...
    %after = graph.carry %mean, %next : tensor<4xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$carried, Graph_Tensor:$next);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$carried `,` $next attr-dict `:` type($result)";
  let hasVerifier = 1;
}

//===--- Regions ---===//

// The first `carried` operands are replaced by what the body yields, and are the first results if it
// does not run. The other operands are only read. Further results are what the body yielded last,
// and mean nothing if it did not run.
class Graph_ControlOp<string mnemonic> : Graph_Op<mnemonic,
    [IsolatedFromAbove, SingleBlock, NoTerminator, Graph_Control]> {
  let results = (outs Res<Variadic<Graph_Tensor>, "", [MemAlloc]>:$results);
  let regions = (region SizedRegion<1>:$code);
  let hasRegionVerifier = 1;
}

def Graph_IfOp : Graph_ControlOp<"if"> {
  let summary = "Runs its body once if the predicate holds";
  let description = [{
    The body holds collectives only if all ranks share the predicate.

    ```mlir
    %next = graph.if %refresh (%old, %x) carried 1 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32> {
      %y = graph.argument 1 : tensor<4xf32>
      %new = graph.map exp(%y) : tensor<4xf32>
      graph.yield %new : tensor<4xf32>
    }
    ```
  }];
  // The predicate is last, so that an argument's number is its operand's.
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, Graph_Predicate:$predicate, SI64Attr:$carried);
  let assemblyFormat = [{
    $predicate ` ` `(` $inputs `)` `carried` $carried `:` functional-type($inputs, results)
    attr-dict-with-keyword $code
  }];
}

def Graph_LoopOp : Graph_ControlOp<"loop"> {
  let summary = "Runs its body `count` times";
  let description = [{
    If it is `limited`, its last input is a number, and it stops after that many iterations if they
    are fewer. The body holds collectives only if all ranks share the number.

    If it is `resident`, its inputs are in use all through each iteration, so none is offloaded.

    ```mlir
    %sum = graph.loop 4 (%zeros, %xs) carried 1 : (tensor<2xf32>, tensor<4x2xf32>) -> tensor<2xf32> {
      ...
      graph.yield %next : tensor<2xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, SI64Attr:$count, SI64Attr:$carried,
                       UnitAttr:$limited, UnitAttr:$resident);
  let assemblyFormat = [{
    $count ` ` `(` $inputs `)` `carried` $carried (`limited` $limited^)? (`resident` $resident^)?
    `:` functional-type($inputs, results) attr-dict-with-keyword $code
  }];
  let extraClassDeclaration = [{
    /// Null unless it is limited.
    ::mlir::Value getLimit() { return getLimited() ? getInputs().back() : ::mlir::Value(); }
  }];
}

def Graph_ArgumentOp : Graph_Op<"argument", [Pure, ParentOneOf<["IfOp", "LoopOp", "ScanOp"]>]> {
  let summary = "An input of the op that holds it, or the current value of one that is carried";
  let description = "It is an op, and no argument of the block, so that every value has one.";
  let arguments = (ins SI64Attr:$index);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$index attr-dict `:` type($result)";
}

def Graph_YieldOp : Graph_Op<"yield", [ParentOneOf<["IfOp", "LoopOp", "ScanOp"]>]> {
  let summary = "Gives the results of the op that holds it, when the body ends";
  let description = "Like a `graph.write`, it may stand anywhere in its block. A body has one.";
  let arguments = (ins Variadic<Graph_Tensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

#endif
