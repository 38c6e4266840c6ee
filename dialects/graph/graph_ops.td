// The graph dialect's ops. docs/architecture.md lists what a new one needs.
#ifndef DTC_GRAPH_OPS
#define DTC_GRAPH_OPS

include "dialects/graph/graph_base.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Graph_Op<string mnemonic, list<Trait> traits = []> : Op<Graph_Dialect, mnemonic, traits>;

//===--- Structure (structure_ops.cpp) ---===//

def Graph_StateOp : Graph_Op<"state",
    [Symbol, HasParent<"::mlir::ModuleOp">, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A tensor that lasts from step to step";
  let description = [{
    Its first value comes from `pieces` if it has any, and otherwise from a write in `init`.
    `aliases` are the other names of a tied tensor. Only parameters are `trainable`. A `copy` is the
    parameter that it names as its `master`, rounded to 16 bits. No checkpoint holds `transient`
    state. State that is `per_row` has the rows of a batch as dimension 0, and hands each row's entry
    to that row of the next batch. It is `carried` in training and `transient` in evaluation.

    A state with the attribute `members` is a stack: each entry along dimension 0 is saved under
    the name given there, or not at all if that is empty. Equal names are copies. If it is
    `distributed`, it lies as the result of a `graph.distribute` does; otherwise it is replicated.

    ```mlir
    graph.state @fc.weight parameter trainable : tensor<4x2xf32>
    graph.state @"copy/fc.weight" copy of @fc.weight : tensor<4x2xbf16>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Graph_Role:$role, TypeAttrOf<Graph_Tensor>:$type,
                       UnitAttr:$trainable, OptionalAttr<StrArrayAttr>:$aliases,
                       OptionalAttr<TypedArrayAttrBase<Graph_PieceAttr, "pieces">>:$pieces,
                       OptionalAttr<FlatSymbolRefAttr>:$master, UnitAttr:$per_row,
                       OptionalAttr<StrArrayAttr>:$members, UnitAttr:$distributed);
  let assemblyFormat = [{
    $sym_name $role (`of` $master^)? (`trainable` $trainable^)? (`per_row` $per_row^)? `:` $type
    attr-dict
  }];
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name, "Role":$role, "::mlir::Type":$type,
                                 CArg<"bool", "false">:$trainable,
                                 CArg<"::mlir::ArrayAttr", "{}">:$aliases,
                                 CArg<"::mlir::ArrayAttr", "{}">:$pieces)>];
  let hasVerifier = 1;
}

def Graph_ProgramOp : Graph_Op<"program",
    [IsolatedFromAbove, SingleBlock, NoTerminator, HasParent<"::mlir::ModuleOp">]> {
  let summary = "Straight-line code that the runtime can run";
  let description = [{
    A program of the kind `init` gives state its first value, one of the kind `train` is a whole
    training step, and one of the kind `evaluate` scores a batch. A module may hold several of a
    kind, under different names. The text leaves the kind out if the name spells it.

    `batch_size` is dimension 0 of every input, before sharding; 0 if there are none. A program is
    no symbol, so a state may share its name.

    ```mlir
    graph.program "train" batch 128 { ... }
    graph.program "generator" kind train batch 128 { ... }
    ```
  }];
  let arguments = (ins StrAttr:$name, Graph_ProgramKind:$kind, SI64Attr:$batch_size);
  let regions = (region SizedRegion<1>:$code);
  let assemblyFormat =
      "custom<NameAndKind>($name, $kind) `batch` $batch_size attr-dict-with-keyword $code";
  let skipDefaultBuilders = 1;
  let builders = [
    OpBuilder<(ins "::llvm::StringRef":$name, "ProgramKind":$kind, "int64_t":$batchSize)>,
    OpBuilder<(ins "ProgramKind":$kind, "int64_t":$batchSize), [{
      build($_builder, $_state, stringifyProgramKind(kind), kind, batchSize);
    }]>
  ];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The first of that kind, or null. A pass takes all of them, from `programsOf`.
    static ProgramOp find(::mlir::ModuleOp module, ProgramKind kind);
    /// Null if the module has none of that name.
    static ProgramOp find(::mlir::ModuleOp module, ::llvm::StringRef name);
  }];
}

def Graph_ReadOp : Graph_Op<"read", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The value that a state had when the program began";
  let description = "It is `per_row` if its state is. Passes then treat it like an input.";
  let arguments = (ins FlatSymbolRefAttr:$state, UnitAttr:$per_row);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$state (`per_row` $per_row^)? attr-dict `:` type($result)";
}

def Graph_WriteOp : Graph_Op<"write", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Gives a state its value for after the program";
  let description = [{
    A program writes a state at most once, and its own reads never see the write. If there is a
    `predicate` and it does not hold, the state keeps its value. That is how a step is skipped when a
    check fails or a gradient overflows.

    ```mlir
    graph.write @w, %next if %finite : tensor<4xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$state, Graph_Tensor:$value,
                       Optional<Graph_Predicate>:$predicate);
  let assemblyFormat = "$state `,` $value (`if` $predicate^)? attr-dict `:` type($value)";
  let builders = [
    OpBuilder<(ins "::llvm::StringRef":$state, "::mlir::Value":$value), [{
      build($_builder, $_state, state, value, ::mlir::Value());
    }]>,
    OpBuilder<(ins "::mlir::FlatSymbolRefAttr":$state, "::mlir::Value":$value), [{
      build($_builder, $_state, state, value, ::mlir::Value());
    }]>
  ];
}

def Graph_InputOp : Graph_Op<"input", [Pure]> {
  let summary = "One of the model's inputs, for the whole batch";
  let arguments = (ins StrAttr:$name);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def Graph_ScalarOp : Graph_Op<"scalar", [Pure]> {
  let summary = "A number that the runtime supplies";
  let description = "The names and their types are those of `Scalar` in the plan's schema.";
  let arguments = (ins StrAttr:$name);
  let results = (outs 0DTensorOf<[I64, F64]>:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def Graph_OutputOp : Graph_Op<"output"> {
  let summary = "Hands the loss, the rate or a metric to the runtime";
  let description = "Front ends output float scalars, from `evaluate` too.";
  let arguments = (ins StrAttr:$name, Graph_FloatTensor:$value);
  let assemblyFormat = "$name `,` $value attr-dict `:` type($value)";
}

def Graph_CheckOp : Graph_Op<"check", [AllShapesMatch<["condition", "value"]>]> {
  let summary = "Requires a condition to hold for every element";
  let description = [{
    If it does not, the step changes no state and the run ends with `message`, in which `{}` stands
    for an offending element of `value`.

    ```mlir
    graph.check %ok, %labels "label {} is outside 0..9" : tensor<8xi1>, tensor<8xi64>
    ```
  }];
  let arguments = (ins Graph_BoolTensor:$condition, Graph_IndexTensor:$value, StrAttr:$message);
  let assemblyFormat =
      "$condition `,` $value $message attr-dict `:` type($condition) `,` type($value)";
}

def Graph_StatusOp : Graph_Op<"status"> {
  let summary = "Hands the outcome of a check to the runtime";
  let description = "The encoding is that of `Check` in the plan's schema.";
  let arguments = (ins 0DTensorOf<[I64]>:$value, StrAttr:$message, StrAttr:$input);
  let assemblyFormat = "$value $message `input` $input attr-dict `:` type($value)";
}

def Graph_GradientOp : Graph_Op<"gradient", [Pure]> {
  let summary = "The gradients of a scalar; autodiff replaces it with the backward pass";
  let description = [{
    There is one result for each source, of the same type. Any float value may be a source.

    ```mlir
    %g = graph.gradient %loss wrt %w : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins 0DTensorOf<[AnyFloat]>:$loss, Variadic<Graph_FloatTensor>:$sources);
  let results = (outs Variadic<Graph_FloatTensor>:$gradients);
  let assemblyFormat = "$loss `wrt` $sources attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_CountOp : Graph_Op<"count", [Pure]> {
  let summary = "How many elements a tensor has along some of its dimensions";
  let description = [{
    The divisor of a mean. It is a constant except in `evaluate`, where it leaves out the rows that
    only fill up the last batch.
  }];
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$dims);
  let results = (outs 0DTensorOf<[AnyFloat]>:$result);
  let assemblyFormat = "$input $dims attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

//===--- Primitives ---===//

class Graph_Primitive<string mnemonic, list<Trait> traits = [], list<string> sharding = []>
    : Graph_Op<mnemonic, traits # [Pure, DeclareOpInterfaceMethods<Graph_Interpretable>,
                                   DeclareOpInterfaceMethods<Graph_Shardable, sharding>]> {
  let results = (outs Graph_Tensor:$result);
  let hasVerifier = 1;
}

defvar Differentiable = DeclareOpInterfaceMethods<Graph_Differentiable>;
defvar Costed = DeclareOpInterfaceMethods<Graph_Costed>;
defvar View = DeclareOpInterfaceMethods<Graph_View>;
defvar SameElements = SameOperandsAndResultElementType;

//===--- Sources and elementwise ops (elementwise_ops.cpp) ---===//

def Graph_ConstantOp : Graph_Op<"constant",
    [Pure, AllTypesMatch<["value", "result"]>, DeclareOpInterfaceMethods<Graph_Interpretable>]> {
  let summary = "A number, or a small literal tensor";
  let description = [{
    A tensor full of one number is the broadcast of a scalar constant. A scalar becomes part of a
    kernel's code unless it is `loaded`: kernels that differ only in such a number are then one.
  }];
  let arguments = (ins ElementsAttr:$value, UnitAttr:$loaded);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "(`loaded` $loaded^)? attr-dict $value";
  let hasVerifier = 1;
}

def Graph_KeyOp : Graph_Op<"key", [Pure, DeclareOpInterfaceMethods<Graph_Interpretable>]> {
  let summary = "The number that tells one random draw from all others";
  let description = [{
    `hash` is the hash of the draw's name, such as a parameter's name or a module's path and call.
    No simplification folds it into other numbers, and fusion makes it a `loaded` constant.

    ```mlir
    %key = graph.key -4012789503215694112
    ```
  }];
  let arguments = (ins SI64Attr:$hash);
  let results = (outs Graph_Counter:$result);
  let assemblyFormat = "$hash attr-dict";
}

def Graph_IotaOp : Graph_Primitive<"iota", [], ["localize"]> {
  let summary = "Each element's row-major position in the whole tensor";
  let description = [{
    If it is `random`, the positions are the counters of a random draw. Where a program sees only a
    micro-batch or one batch of an evaluation, they go on counting from the rows before those.
  }];
  let arguments = (ins UnitAttr:$random);
  let results = (outs Graph_IndexTensor:$result);
  let assemblyFormat = "(`random` $random^)? attr-dict `:` type($result)";
  let hasVerifier = 0;
}

def Graph_MapOp : Graph_Primitive<"map",
    [DeclareOpInterfaceMethods<Graph_Differentiable, ["passesGradientTo"]>, Costed],
    ["carriesPendingSum"]> {
  let summary = "Applies a function to each element";
  let description = [{
    Operands and result have one shape. functions.cpp gives each function's types and meaning.

    ```mlir
    %y = graph.map add(%a, %b) : tensor<4xf32>
    %m = graph.map lt(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
    ```
  }];
  let arguments = (ins Graph_Function:$function, Variadic<Graph_Tensor>:$inputs);
  let hasCustomAssemblyFormat = 1;
  let hasCanonicalizeMethod = 1;
}

class Graph_Identity<string mnemonic>
    : Graph_Primitive<mnemonic, [Differentiable, AllTypesMatch<["input", "result"]>]> {
  let hasVerifier = 0;
}

def Graph_BarrierOp : Graph_Identity<"barrier"> {
  let summary = "Its operand, under a name that no simplification sees through";
  let description = [{
    It keeps recomputed values apart from the originals. Barriers with different tags never merge.
  }];
  let arguments = (ins Graph_Tensor:$input, SI64Attr:$tag);
  let assemblyFormat = "$input `tag` $tag attr-dict `:` type($result)";
}

def Graph_LayerOp : Graph_Identity<"layer"> {
  let summary = "Marks `input` as the output of a layer that was fed `features`";
  let description = [{
    It keeps a layer's identity until autodiff, which removes it. The module and the call are in its
    origin.

    ```mlir
    %z = graph.layer "linear" %y from %x {weight = @fc.weight} : tensor<8x4xf32> from tensor<8x2xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_Tensor:$features, StrAttr:$kind,
                       FlatSymbolRefAttr:$weight, OptionalAttr<FlatSymbolRefAttr>:$bias);
  let assemblyFormat =
      "$kind $input `from` $features attr-dict `:` type($result) `from` type($features)";
  let extraClassDeclaration = "bool passesGradientTo(unsigned operand) { return operand == 0; }";
}

//===--- Views (view_ops.cpp) ---===//

class Graph_ViewOp<string mnemonic, string attributes, list<string> sharding>
    : Graph_Primitive<mnemonic, [Differentiable, View, Graph_Mover, SameElements], sharding> {
  let assemblyFormat = "$input " # attributes # " attr-dict `:` type($input) `->` type($result)";
  let hasCanonicalizeMethod = 1;
}

def Graph_BroadcastOp : Graph_ViewOp<"broadcast", "$dims", []> {
  let summary = "Repeats a tensor along new dimensions";
  let description = [{
    The operand's dimension i is the result's dimension `dims[i]`, of the same size; `dims` ascends.

    ```mlir
    %y = graph.broadcast %bias [1] : tensor<4xf32> -> tensor<8x4xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$dims);
}

def Graph_ReshapeOp : Graph_ViewOp<"reshape", "", ["carriesPendingSum"]> {
  let summary = "The same elements in row-major order, under another shape";
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_TransposeOp : Graph_ViewOp<"transpose", "$permutation", ["carriesPendingSum"]> {
  let summary = "The result's dimension i is the operand's dimension `permutation[i]`";
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$permutation);
}

def Graph_SliceOp : Graph_ViewOp<"slice", "`from` $starts `by` $steps",
                                 ["carriesPendingSum", "localize"]> {
  let summary = "result[i] = input[starts + i * steps]";
  let description = "The result's type gives the lengths. A negative step runs backwards.";
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps);
}

//===--- Assembling tensors (assembly_ops.cpp) ---===//

def Graph_PadOp : Graph_Primitive<"pad", [Differentiable, Graph_Mover, SameElements],
                                  ["carriesPendingSum", "localize"]> {
  let summary = "result[starts + i * steps] = input[i], and zero elsewhere";
  let description = "The adjoint of a slice with positive steps.";
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps);
  let assemblyFormat =
      "$input `at` $starts `by` $steps attr-dict `:` type($input) `->` type($result)";
  let hasCanonicalizeMethod = 1;
}

def Graph_ConcatOp : Graph_Primitive<"concat", [Differentiable, Graph_Mover, SameElements],
                                     ["carriesPendingSum"]> {
  let summary = "Joins tensors along a dimension";
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, SI64Attr:$dim);
  let assemblyFormat = "$inputs `dim` $dim attr-dict `:` functional-type(operands, results)";
}

//===--- Contractions (contraction_ops.cpp) ---===//

def Graph_ReduceOp : Graph_Primitive<"reduce", [Differentiable, Costed, SameElements],
                                     ["carriesPendingSum"]> {
  let summary = "Combines the elements along ascending `dims`, which the result lacks";
  let description = [{
    `max` and `min` give NaN if any element is NaN, order false before true, and share their
    gradient evenly among ties.

    ```mlir
    %y = graph.reduce sum %x [0] : tensor<8x4xf32> -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Graph_Reduction:$reduction, Graph_Tensor:$input, DenseI64ArrayAttr:$dims);
  let assemblyFormat = "$reduction $input $dims attr-dict `:` type($input) `->` type($result)";
}

class Graph_ProductOp<string mnemonic> : Graph_Primitive<mnemonic, [
    Differentiable, Costed, Graph_Product, AllElementTypesMatch<["lhs", "rhs"]>,
    PredOpTrait<"the result has the operands' element type, or is f32 if they have 16 bits",
      Or<[AllElementTypesMatch<["lhs", "result"]>.predicate,
          And<[ElementTypeIsPred<"lhs", AnyTypeOf<[F16, BF16]>>,
               ElementTypeIsPred<"result", F32>]>]>>]>;

def Graph_DotOp : Graph_ProductOp<"dot"> {
  let summary = "A batched matrix product over any dimensions";
  let description = [{
    Sums products over the paired `contracted` dimensions. The result has the paired `batch`
    dimensions, then the other dimensions of `lhs`, then those of `rhs`.

    ```mlir
    %y = graph.dot %x, %w batch [] x [] contract [2] x [1]
        : (tensor<8x5x2xf32>, tensor<4x2xf32>) -> tensor<8x5x4xf32>
    ```
  }];
  let arguments = (ins Graph_FloatTensor:$lhs, Graph_FloatTensor:$rhs,
                       DenseI64ArrayAttr:$lhs_batch, DenseI64ArrayAttr:$rhs_batch,
                       DenseI64ArrayAttr:$lhs_contracted, DenseI64ArrayAttr:$rhs_contracted);
  let assemblyFormat = [{
    $lhs `,` $rhs `batch` $lhs_batch `x` $rhs_batch `contract` $lhs_contracted `x` $rhs_contracted
    attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The dimensions of operand 0 or 1 that are neither batch nor contracted.
    ::llvm::SmallVector<int64_t> getFreeDims(unsigned operand);
  }];
}

//===--- Convolution (convolution_ops.cpp) ---===//

def Graph_ConvolveOp : Graph_ProductOp<"convolve"> {
  let summary = "A convolution, or its adjoint with respect to the input or the weight";
  let description = [{
    The input is [batch, channels, positions...], the weight [filters, channels / groups, taps...]
    and the output [batch, filters, positions...]. Output position t and tap k meet the input at
    `t * stride + k * dilation - padding`, if that is inside it. The op gives the `computed` one of
    the three as a sum of products of the other two, which it takes in the order above.

    ```mlir
    %y = graph.convolve output from %x, %w strides [2] padding [1] dilations [1] groups 1
        : (tensor<8x3x10xf32>, tensor<4x3x3xf32>) -> tensor<8x4x5xf32>
    ```
  }];
  let arguments = (ins Graph_ConvolutionTensor:$computed, Graph_FloatTensor:$lhs,
                       Graph_FloatTensor:$rhs, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$padding, DenseI64ArrayAttr:$dilations, SI64Attr:$groups);
  let assemblyFormat = [{
    $computed `from` $lhs `,` $rhs `strides` $strides `padding` $padding `dilations` $dilations
    `groups` $groups attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// An operand, or the result.
    ::mlir::Value getTensor(ConvolutionTensor which);
  }];
}

//===--- Attention (attention_ops.cpp) ---===//

class Graph_AttentionBase<string mnemonic, list<Trait> traits = []>
    : Graph_Primitive<mnemonic, traits # [Costed, AttrSizedOperandSegments]> {
  dag problem = (ins Graph_FloatTensor:$query, Graph_FloatTensor:$key, Graph_FloatTensor:$value,
                     Optional<Graph_Tensor>:$mask, Variadic<Graph_IndexTensor>:$positions,
                     Variadic<Graph_IndexTensor>:$segments, Optional<Graph_IndexTensor>:$counters,
                     Optional<0DTensorOf<[I64]>>:$seed, F64Attr:$scale,
                     OptionalAttr<SI64Attr>:$left, OptionalAttr<SI64Attr>:$right,
                     DefaultValuedAttr<F64Attr, "0.0">:$dropout);
  string problemFormat = [{
    $query `,` $key `,` $value (`mask` $mask^)? (`positions` $positions^)?
    (`segments` $segments^)? (`random` $counters^ `,` $seed)?
    `scale` $scale (`left` $left^)? (`right` $right^)?
  }];
}

def Graph_AttentionOp : Graph_AttentionBase<"attention", [Differentiable, Graph_Product]> {
  let summary = "softmax(scale * query key^T + mask) value, whose scores need never be stored";
  let description = [{
    The query is [b..., m, d], the key [b..., n, d], the value [b..., n, e] and the mask
    [b..., m, n]. Heads that share a key and a value, and a mask that is the same for all queries,
    are broadcasts, which kernels read in place. Query i sees key j if all of these hold:

    - A mask of booleans is true there. A mask of floats is added to the scores instead.
    - `i - left <= j <= i + right`, so `right 0` is a causal mask. With `positions`, [b..., m] for
      the queries and [b..., n] for the keys, those stand in for i and j.
    - Their `segments`, which are given like positions, are equal.

    A query that sees nothing gives 0.

    With `dropout`, weight (i, j) is drawn from `philox(counters[b..., i] + j, seed)`.

    `statistics` is [b..., m, 2], in f32 at least. It holds, for each query, a shift and a factor
    such that each weight before dropout is `exp(score - shift) * factor`.

    ```mlir
    %y, %statistics = graph.attention %q, %k, %v scale 0.5 right 0
        : (tensor<8x6x4xf32>, tensor<8x6x4xf32>, tensor<8x6x4xf32>)
        -> (tensor<8x6x4xf32>, tensor<8x6x2xf32>)
    ```
  }];
  let arguments = problem;
  let results = (outs Graph_FloatTensor:$output, Graph_FloatTensor:$statistics);
  let assemblyFormat = problemFormat # "attr-dict `:` functional-type(operands, results)";
  let extraClassDeclaration = [{
    unsigned getNumMultiplicands() { return 3; }
    bool mayWiden() { return false; }
  }];
}

def Graph_AttentionGradientOp : Graph_AttentionBase<"attention_gradient"> {
  let summary = "The gradients of the query, the key and the value of a graph.attention";
  let description = "It takes that op's operands, its results, and the gradient of its output.";
  let arguments = !con(problem, (ins Graph_FloatTensor:$output, Graph_FloatTensor:$statistics,
                                     Graph_FloatTensor:$gradient));
  let results = (outs Graph_FloatTensor:$of_query, Graph_FloatTensor:$of_key,
                      Graph_FloatTensor:$of_value);
  let assemblyFormat = problemFormat # [{
    `gave` $output `,` $statistics `gradient` $gradient attr-dict
    `:` functional-type(operands, results)
  }];
}

//===--- Sequences (sequence_ops.cpp) ---===//

def Graph_CumsumOp : Graph_Primitive<"cumsum",
    [Differentiable, Costed, AllTypesMatch<["input", "result"]>], ["carriesPendingSum"]> {
  let summary = "Each element plus all those before it along `dim`";
  let arguments = (ins Graph_Tensor:$input, SI64Attr:$dim);
  let assemblyFormat = "$input `dim` $dim attr-dict `:` type($result)";
}

def Graph_ArgsortOp : Graph_Primitive<"argsort", [AllShapesMatch<["input", "result"]>]> {
  let summary = "The indices that sort the last dimension";
  let description = "Equal elements keep their order, and NaN is above every number.";
  let arguments = (ins Graph_Tensor:$input, UnitAttr:$descending);
  let results = (outs Graph_IndexTensor:$result);
  let assemblyFormat =
      "$input (`descending` $descending^)? attr-dict `:` type($input) `->` type($result)";
}

//===--- Decompositions (decomposition_ops.cpp) ---===//

def Graph_DecomposeOp : Graph_Primitive<"decompose", [Costed, SameElements]> {
  let summary = "An orthonormal basis from each square matrix of a batch";
  let description = [{
    For a matrix of n rows, the result has n + 2. The first n are the basis, up to their signs:
    for `eigh`, the eigenvectors of the symmetric matrix that has the operand's upper triangle; for
    `qr`, the columns of the orthogonal factor. The next row holds the eigenvalues, which ascend, or
    zeros for `qr`. The last is all 1, or all 0 if a library failed in f64 too.

    A matrix of zeros costs nothing, and gives the identity. One that is not finite gives NaN in
    all rows but the last.

    ```mlir
    %y = graph.decompose eigh %x : tensor<8x4x4xf32> -> tensor<8x6x4xf32>
    ```
  }];
  let arguments = (ins Graph_Decomposition:$kind, Graph_FloatTensor:$input);
  let assemblyFormat = "$kind $input attr-dict `:` type($input) `->` type($result)";
  let extraClassDeclaration = [{
    static constexpr int64_t kExtraRows = 2;
    /// About what LAPACK does for one matrix.
    static int64_t flopsOf(Decomposition kind, int64_t size);
  }];
}

def Graph_DistributeOp : Graph_Primitive<"distribute", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Its operand, with dimension 0 split over all the ranks";
  let description = "Work on whole entries then has one owner for each. Sharding removes it.";
  let arguments = (ins Graph_Tensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

//===--- Indexing (indexing_ops.cpp) ---===//

def Graph_GatherOp : Graph_Primitive<"gather",
    [Differentiable, Graph_Mover, AllElementTypesMatch<["table", "result"]>], ["localize"]> {
  let summary = "result[b..., i..., r...] = table[b..., indices[b..., i...], r...]";
  let description = [{
    `b` stands for the first `batch_dims` dimensions. Indices are clamped into the table, so any
    index is safe; a `graph.check` reports those that should not occur.
  }];
  let arguments = (ins Graph_Tensor:$table, Graph_IndexTensor:$indices, SI64Attr:$batch_dims);
  let assemblyFormat = [{
    $table `[` $indices `]` `batch` $batch_dims attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_ScatterOp : Graph_Primitive<"scatter",
    [Differentiable, Costed, AllElementTypesMatch<["updates", "result"]>], ["localize"]> {
  let summary = "result[b..., indices[b..., i...], r...] += updates[b..., i..., r...], from zero";
  let description = "The adjoint of a gather, with the same clamping.";
  let arguments = (ins Graph_Tensor:$updates, Graph_IndexTensor:$indices, SI64Attr:$batch_dims);
  let assemblyFormat = [{
    $updates `at` $indices `batch` $batch_dims attr-dict `:` functional-type(operands, results)
  }];
}

#endif
