// Functions and calls (call_ops.cpp).
//
// A repeated block of a model runs several times in a step: forward, backward, and once or twice for
// its update. One function holds all of that, as a coroutine whose *stages* the caller runs in turn.
// Passes therefore see an activation and its gradient in one flat list, as they do in a program.

#ifndef DTC_CALL_OPS
#define DTC_CALL_OPS

include "dialects/graph/control_ops.td"

// Its value means nothing. It is a tensor so that every value of the dialect is one.
defvar Graph_Handle = Graph_Predicate;

def Graph_FuncOp : Graph_Op<"func", [IsolatedFromAbove, SingleBlock, NoTerminator,
    HasParent<"ProgramOp">, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The code that equal blocks of a model share, in stages";
  let description = [{
    The body is written for one of the blocks, and reads and writes that block's `states`. Each call
    binds others in their place. A `graph.enter` begins the first stage, and each `graph.suspend` ends
    one and begins the next. A value may be used in any later stage. The result is a handle to call.

    ```mlir
    %f = graph.func "Block" states [@blocks.0.w] {
      %h0, %x = graph.enter : tensor<8x4xf32>
      %w = graph.read @blocks.0.w : tensor<4x4xf32>
      ...
      %h1, %dy = graph.suspend %h0 (%y) : (tensor<8x4xf32>) -> tensor<8x4xf32>
      ...
      graph.write @blocks.0.w, %new : tensor<4x4xf32>
      %h2 = graph.suspend %h1 (%dx) : (tensor<8x4xf32>) -> ()
    }
    ```
  }];
  let arguments = (ins StrAttr:$name, FlatSymbolRefArrayAttr:$states);
  let results = (outs Res<Graph_Handle, "", [MemAlloc]>:$handle);
  let regions = (region SizedRegion<1>:$code);
  let assemblyFormat = "$name `states` $states attr-dict-with-keyword $code";
  let hasRegionVerifier = 1;
}

def Graph_EnterOp : Graph_Op<"enter", [HasParent<"FuncOp">]> {
  let summary = "Begins the first stage of a function, with the inputs of the call";
  let results = (outs Graph_Handle:$next, Variadic<Graph_Tensor>:$inputs);
  let assemblyFormat = "attr-dict (`:` type($inputs)^)?";
}

def Graph_SuspendOp : Graph_Op<"suspend", [HasParent<"FuncOp">]> {
  let summary = "Gives the results of one stage to its call, and takes the inputs of the next";
  let description = [{
    To the body it stands for the rest of the step: whatever happens between the two calls.
  }];
  let arguments = (ins Graph_Handle:$handle, Variadic<Graph_Tensor>:$outputs);
  let results = (outs Graph_Handle:$next, Variadic<Graph_Tensor>:$inputs);
  let assemblyFormat = "$handle ` ` `(` $outputs `)` attr-dict `:` functional-type($outputs, $inputs)";
}

def Graph_CallOp : Graph_Op<"call",
    [HasParent<"ProgramOp">, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs one stage of a function for one block";
  let description = [{
    With the handle of a `graph.func` it runs the first stage, and binds the block's `states`. With
    the handle that a call gave it runs the next stage for the same block. Every stage is run once.

    ```mlir
    %h1, %y = graph.call %f (%x) states [@blocks.3.w] : (tensor<8x4xf32>) -> tensor<8x4xf32>
    ...
    %h2, %dx = graph.call %h1 (%dy) : (tensor<8x4xf32>) -> tensor<8x4xf32>
    ```
  }];
  let arguments = (ins Graph_Handle:$handle, Variadic<Graph_Tensor>:$inputs,
                       OptionalAttr<FlatSymbolRefArrayAttr>:$states);
  let results = (outs Graph_Handle:$next, Variadic<Graph_Tensor>:$outputs);
  let assemblyFormat = [{
    $handle ` ` `(` $inputs `)` (`states` $states^)? attr-dict `:` functional-type($inputs, $outputs)
  }];
  let hasVerifier = 1;
}

#endif
