// The kernel dialect: what fusion makes of a graph, before any target is chosen.
#ifndef DTC_KERNEL_OPS
#define DTC_KERNEL_OPS

include "dialects/graph/graph_base.td"
include "dialects/kernel/kernel_enums.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::dtc::kernel";
  let summary = "Target-neutral kernels, and calls of them";
  let description = [{
    A kernel is a symbol of the module: a nest of loops over scalars, or the description of what a
    library does. It sees its buffers as flat arrays. Programs run kernels on tensors through
    `kernel.call`.
  }];
  let dependentDialects = ["::dtc::graph::GraphDialect"];
}

class Kernel_Op<string mnemonic, list<Trait> traits = []> : Op<Kernel_Dialect, mnemonic, traits>;

def Kernel_Scalar : AnyTypeOf<[I1, I8, I16, I32, I64, F16, BF16, F32, F64]>;
def Kernel_Buffer : MemRefRankOf<[Kernel_Scalar], [1]>;

//===--- Kernels and calls ---===//

def Kernel_LoopsOp : Kernel_Op<"loops", [
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>,
    Symbol, IsolatedFromAbove, SingleBlock, NoTerminator, HasParent<"::mlir::ModuleOp">]> {
  let summary = "A generated kernel: scalar code at each point of a nest of loops";
  let description = [{
    The points of the `parallel` loops are independent work items, and their number is a call's
    extent. Reductions and scatters combine values over all the `sequential` loops. Strides in the
    body have one entry for each loop, the parallel ones first. A kernel that has just one loop, a
    parallel one, may leave its size to the call by giving it as 0.

    The block's arguments are the buffers: `inputs` of them are read, and the rest are written.

    ```mlir
    kernel.loops @center parallel [8] sequential [4] inputs 1 {
    ^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
      %x = kernel.load %in at 0 by [4, 1] : memref<?xf32>
      %top = kernel.reduce max %x : f32
      %y = kernel.apply sub(%x, %top) : (f32, f32) -> f32
      kernel.store %y, %out at 0 by [4, 1] : memref<?xf32>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, DenseI64ArrayAttr:$parallel,
                       DenseI64ArrayAttr:$sequential, SI64Attr:$inputs);
  let regions = (region SizedRegion<1>:$code);
  let assemblyFormat = [{
    $sym_name `parallel` $parallel `sequential` $sequential `inputs` $inputs
    attr-dict-with-keyword $code
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kAnySize = 0;

    /// Whether each call gives the size of the one loop.
    bool isFlat() { return getParallel() == graph::DimsRef(kAnySize); }
    /// The sizes of all loops.
    graph::Dims getSizes() { return graph::join({getParallel(), getSequential()}); }
    /// The loops along which each value of the body varies, as bit sets.
    ::llvm::DenseMap<::mlir::Value, uint64_t> findVaryingLoops();
    /// Floating-point operations of one call.
    int64_t getFlops(int64_t extent);
    /// Whether the output is stored only where the same point has loaded the input. Every target
    /// finishes with an element's loads before it stores there.
    bool mayOverwrite(unsigned output, unsigned input);
  }];
}

def Kernel_Library : OpInterface<"Library"> {
  let cppNamespace = "::dtc::kernel";
  let description = "A kernel that the runtime or a library runs. Its outputs follow its inputs.";
  let methods = [
    InterfaceMethod<"How many elements each buffer needs.", "::dtc::graph::Dims", "getBufferSizes">,
    InterfaceMethod<"Of each buffer. By default, all have the op's `type`.",
                    "::llvm::SmallVector<::mlir::Type>", "getElementTypes", (ins), "", [{
      return ::llvm::SmallVector<::mlir::Type>($_op.getBufferSizes().size(), $_op.getType());
    }]>,
    InterfaceMethod<"", "unsigned", "getNumOutputs", (ins), "", "return 1;">,
    InterfaceMethod<"", "int64_t", "getFlops">
  ];
}

class Kernel_LibraryOp<string mnemonic, list<string> overridden = []> : Kernel_Op<mnemonic, [
    Symbol, HasParent<"::mlir::ModuleOp">, DeclareOpInterfaceMethods<Kernel_Library, overridden>]> {
  let hasVerifier = 1;
}

def Kernel_MatmulOp : Kernel_LibraryOp<"matmul", ["getElementTypes", "getNumOutputs"]> {
  let summary = "c[m, n] = a[m, k] b[k, n] for each index of `batch`";
  let description = [{
    Each layout lists an offset, one stride for each batch dimension, the stride of a row and that
    of a column, all in elements. One of the last two is 1, and the other at least the length of
    that contiguous dimension. 16-bit operands are summed in f32. If `wide`, c and the bias are f32.

    `bias` is a third input, with a value to add to each column. That needs contiguous rows in c,
    and no batch. `addend` is a last input with the layout of c, which is added and may be
    overwritten. On a GPU, `tf32` lets the operands be rounded to TF32.

    On a GPU, a dense c of 16 bits may pass through an `activation` after the bias. `gelu` is the
    tanh form, and a first output gets its input. `gelu_gradient` multiplies c by the slope of that
    GELU, whose input is a last input. Where the library lacks the activation, the flat kernel
    `unfused` applies it.

    ```mlir
    kernel.matmul @linear f32 batch [] m 8 n 4 k 2 a [0, 2, 1] b [0, 1, 2] c [0, 4, 1]
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<AnyFloat>:$type,
                       DenseI64ArrayAttr:$batch, SI64Attr:$m, SI64Attr:$n, SI64Attr:$k,
                       DenseI64ArrayAttr:$a, DenseI64ArrayAttr:$b, DenseI64ArrayAttr:$c,
                       UnitAttr:$bias, UnitAttr:$addend, UnitAttr:$tf32, UnitAttr:$wide,
                       OptionalAttr<Kernel_Activation>:$activation,
                       OptionalAttr<FlatSymbolRefAttr>:$unfused);
  let assemblyFormat = [{
    $sym_name $type `batch` $batch `m` $m `n` $n `k` $k `a` $a `b` $b `c` $c
    (`bias` $bias^)? (`addend` $addend^)? (`tf32` $tf32^)? (`wide` $wide^)?
    (`activation` $activation^ `unfused` $unfused)? attr-dict
  }];
  let extraClassDeclaration = [{
    /// Whether one of its buffers holds the input of a GELU.
    bool hasGeluInput() { return getActivation() && getActivation() != Activation::Relu; }
  }];
}

def Kernel_ConvolutionOp : Kernel_LibraryOp<"convolution", ["getElementTypes"]> {
  let summary = "A graph.convolve of two or three spatial dimensions";
  let description = [{
    `x`, `w` and `y` are the shapes of the input, the weight and the output. A call takes x and w to
    compute y, y and w to compute x, and x and y to compute w. With `channels_last`, dimension 1 of
    each is the innermost in memory. If `wide`, y is f32 whatever the type. The library gets
    `workspace` bytes beyond those that every plan has.

    ```mlir
    kernel.convolution @blur f32 output x [1, 3, 8, 8] w [4, 3, 3, 3] y [1, 4, 8, 8]
        strides [1, 1] padding [1, 1] dilations [1, 1] groups 1
    ```

    With a `panel`, the weight is *blocked* for a kernel that works on vectors. It is then f32, and
    the filters of each group are cut into panels of that width, which are innermost in memory. With
    `winograd` = n, the filters are also transformed for Winograd's F(n x n, 3 x 3). A call that
    computes a blocked weight gives `partial_sums` terms, whose sum is that weight.

    ```mlir
    kernel.convolution @blur f32 output x [1, 3, 1, 8, 8] w [4, 3, 1, 3, 3] y [1, 4, 1, 8, 8]
        strides [1, 1, 1] padding [0, 1, 1] dilations [1, 1, 1] groups 1 channels_last panel 16
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<AnyFloat>:$type,
                       Graph_ConvolutionTensor:$computed, DenseI64ArrayAttr:$x,
                       DenseI64ArrayAttr:$w, DenseI64ArrayAttr:$y, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$padding, DenseI64ArrayAttr:$dilations, SI64Attr:$groups,
                       UnitAttr:$channels_last, UnitAttr:$tf32, UnitAttr:$wide,
                       DefaultValuedAttr<SI64Attr, "0">:$workspace,
                       DefaultValuedAttr<SI64Attr, "0">:$panel,
                       DefaultValuedAttr<SI64Attr, "0">:$winograd,
                       DefaultValuedAttr<SI64Attr, "0">:$partial_sums);
  let assemblyFormat = [{
    $sym_name $type $computed `x` $x `w` $w `y` $y `strides` $strides `padding` $padding
    `dilations` $dilations `groups` $groups (`tf32` $tf32^)? (`channels_last` $channels_last^)?
    (`wide` $wide^)? (`panel` $panel^)? (`winograd` $winograd^)?
    (`partial_sums` $partial_sums^)? attr-dict
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t kMostSpatialDims = 3;

    bool isBlocked() { return getPanel() > 0; }
  }];
}

def Kernel_AttentionOp : Kernel_LibraryOp<"attention", ["getElementTypes", "getNumOutputs"]> {
  let summary = "A graph.attention, or its gradient, that stores no scores";
  let description = [{
    The buffers and the attributes are those of `Attention` in the plan's schema, and each buffer
    has a layout as in `kernel.matmul`. With `scratch` bytes it is cuDNN's, and a last output is the
    scratch memory.

    ```mlir
    kernel.attention @mix f32 batch [] queries 6 keys 6 widths 4, 4 scale 0.5 right 0 layouts [
        array<i64: 0, 4, 1>, array<i64: 0, 4, 1>, array<i64: 0, 4, 1>, array<i64: 0, 4, 1>,
        array<i64: 0, 2, 1>]
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<AnyFloat>:$type, UnitAttr:$gradient,
                       DenseI64ArrayAttr:$batch, SI64Attr:$queries, SI64Attr:$keys,
                       SI64Attr:$key_width, SI64Attr:$value_width, F64Attr:$scale,
                       OptionalAttr<SI64Attr>:$left, OptionalAttr<SI64Attr>:$right,
                       TypedArrayAttrBase<DenseI64ArrayAttr, "layouts">:$layouts,
                       OptionalAttr<TypeAttrOf<Kernel_Scalar>>:$mask, UnitAttr:$positions,
                       UnitAttr:$segments, DefaultValuedAttr<F64Attr, "0.0">:$dropout,
                       DefaultValuedAttr<SI64Attr, "1">:$group, UnitAttr:$joined,
                       DefaultValuedAttr<SI64Attr, "0">:$scratch);
  let assemblyFormat = [{
    $sym_name $type (`gradient` $gradient^)? `batch` $batch `queries` $queries `keys` $keys
    `widths` $key_width `,` $value_width `scale` $scale (`left` $left^)? (`right` $right^)?
    `layouts` $layouts attr-dict
  }];
}

def Kernel_DecompositionOp
    : Kernel_LibraryOp<"decomposition", ["getElementTypes", "getNumOutputs"]> {
  let summary = "A graph.decompose of `batch` matrices";
  let description = [{
    A second output is `scratch` bytes of working memory.

    ```mlir
    kernel.decomposition @spectrum f32 eigh batch 8 size 4 scratch 4096
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<AnyTypeOf<[F32, F64]>>:$type,
                       Graph_Decomposition:$kind, SI64Attr:$batch, SI64Attr:$size,
                       SI64Attr:$scratch);
  let assemblyFormat =
      "$sym_name $type $kind `batch` $batch `size` $size `scratch` $scratch attr-dict";
}

def Kernel_CallOp : Kernel_Op<"call", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel on one or more independent sets of tensors";
  let description = [{
    There is one call for each of `extents`. Operands and results list the first call's, then the
    second's, and so on. The extent of a library's kernel is 1.

    ```mlir
    %y:2 = kernel.call @negate(%a, %b) extents [4, 6]
        : (tensor<4xf32>, tensor<2x3xf32>) -> (tensor<4xf32>, tensor<2x3xf32>)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Graph_Tensor>:$arguments,
                       DenseI64ArrayAttr:$extents);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
  let assemblyFormat = [{
    $kernel `(` $arguments `)` `extents` $extents attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    unsigned getNumCalls() { return getExtents().size(); }
    ::mlir::OperandRange getCallInputs(unsigned call);
    ::mlir::ResultRange getCallOutputs(unsigned call);

    /// A kernel.loops or a Library.
    ::mlir::Operation *getDefinition(::mlir::SymbolTableCollection &symbols);
    /// Of all the calls together.
    int64_t getFlops(::mlir::SymbolTableCollection &symbols);
    /// Whether a result may be given the buffer of an operand, as far as that one operand goes:
    /// never if they belong to different calls or differ in size. A buffer that several operands
    /// share may be overwritten only if this holds for each of them.
    bool mayOverwrite(unsigned result, unsigned operand, ::mlir::SymbolTableCollection &symbols);
  }];
}

def Kernel_WindowOp : Kernel_Op<"window", [Pure, SameOperandsAndResultElementType,
                                           DeclareOpInterfaceMethods<Graph_View>]> {
  let summary = "A view whose elements may overlap, such as the patches of a convolution";
  let description = [{
    Stepping along the result's dimension i moves `steps[i]` along the operand's dimension
    `dims[i]`. It lasts only from the expansion of a primitive until fusion.

    ```mlir
    %pairs = kernel.window %x along [0, 0] by [1, 1] : tensor<5xf32> -> tensor<4x2xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$dims, DenseI64ArrayAttr:$steps);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat =
      "$input `along` $dims `by` $steps attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

//===--- The body of kernel.loops ---===//

class Kernel_BodyOp<string mnemonic, list<Trait> traits = []>
    : Kernel_Op<mnemonic, traits # [HasParent<"LoopsOp">]>;

class Kernel_HoldsElement<string value> : TypesMatchWith<"has the buffer's element type",
    "buffer", value, "::llvm::cast<::mlir::MemRefType>($_self).getElementType()">;

def Kernel_Strided : OpInterface<"Strided"> {
  let cppNamespace = "::dtc::kernel";
  let description = "An op with a position: `offset` plus each loop's index times its stride.";
  let methods = [
    InterfaceMethod<"", "int64_t", "getOffset">,
    InterfaceMethod<"", "::llvm::ArrayRef<int64_t>", "getStrides">,
    InterfaceMethod<"", "void", "setStrides", (ins "::llvm::ArrayRef<int64_t>":$strides)>
  ];
}

def Kernel_ConstantOp : Kernel_BodyOp<"constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A number";
  let arguments = (ins TypedAttrInterface:$value);
  let results = (outs Kernel_Scalar:$result);
  let assemblyFormat = "attr-dict $value";
}

def Kernel_IndexOp : Kernel_BodyOp<"index", [Pure, Kernel_Strided]> {
  let summary = "Its position, as a number";
  let arguments = (ins SI64Attr:$offset, DenseI64ArrayAttr:$strides);
  let results = (outs AnyTypeOf<[I32, I64]>:$result);
  let assemblyFormat = "`at` $offset `by` $strides attr-dict `:` type($result)";
}

def Kernel_LoadOp : Kernel_BodyOp<"load",
    [Pure, Kernel_Strided, AttrSizedOperandSegments, Kernel_HoldsElement<"result">]> {
  let summary = "The element of an input at its position plus `shift`";
  let description = "Where `mask` is false it touches no memory, and gives zero.";
  let arguments = (ins Kernel_Buffer:$buffer, SI64Attr:$offset, DenseI64ArrayAttr:$strides,
                       Optional<I64>:$shift, Optional<I1>:$mask);
  let results = (outs Kernel_Scalar:$result);
  let assemblyFormat = [{
    $buffer `at` $offset `by` $strides (`plus` $shift^)? (`if` $mask^)? attr-dict `:` type($buffer)
  }];
}

def Kernel_ApplyOp : Kernel_BodyOp<"apply", [Pure]> {
  let summary = "A function of graph.map, on scalars";
  let arguments = (ins Graph_Function:$function, Variadic<Kernel_Scalar>:$inputs);
  let results = (outs Kernel_Scalar:$result);
  let assemblyFormat = "$function `` `(` $inputs `)` attr-dict `:` functional-type($inputs, results)";
  let hasVerifier = 1;
}

def Kernel_ReduceOp : Kernel_BodyOp<"reduce", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Combines a value over the sequential loops";
  let description = "The order is the target's choice, but is the same in every run.";
  let arguments = (ins Graph_Reduction:$reduction, Kernel_Scalar:$input);
  let results = (outs Kernel_Scalar:$result);
  let assemblyFormat = "$reduction $input attr-dict `:` type($result)";
}

def Kernel_StoreOp : Kernel_BodyOp<"store", [Kernel_Strided, Kernel_HoldsElement<"value">]> {
  let summary = "Sets the element of an output at its position";
  let description = [{
    The position varies along all loops, or else along all the parallel ones, as the value then does.
  }];
  let arguments = (ins Kernel_Scalar:$value, Kernel_Buffer:$buffer, SI64Attr:$offset,
                       DenseI64ArrayAttr:$strides);
  let assemblyFormat = "$value `,` $buffer `at` $offset `by` $strides attr-dict `:` type($buffer)";
}

def Kernel_StoreSumOp
    : Kernel_BodyOp<"store_sum", [Kernel_Strided, Kernel_HoldsElement<"value">]> {
  let summary = "Sets an element of an output to the sum of the values at its position";
  let description = [{
    The position varies along all the sequential loops, and the sum runs over the parallel loops
    along which it does not. These are the same for all sums of a kernel. So one kernel can reduce
    along the rows of a matrix and sum its columns, as the gradient of a norm needs. The order of
    the sum is the same in every run. Only a GPU has this op.

    ```mlir
    // With the loops `parallel [2, 8] sequential [4]`: the sums of the columns of each 8 rows.
    kernel.store_sum %x, %out at 0 by [4, 0, 1] : memref<?xf32>
    ```
  }];
  let arguments = (ins AnyTypeOf<[F32, F64]>:$value, Kernel_Buffer:$buffer, SI64Attr:$offset,
                       DenseI64ArrayAttr:$strides);
  let assemblyFormat = "$value `,` $buffer `at` $offset `by` $strides attr-dict `:` type($buffer)";
}

def Kernel_ScatterOp : Kernel_BodyOp<"scatter", [Kernel_Strided, Kernel_HoldsElement<"value">]> {
  let summary = "Sums values into the rows of an output, starting from zero or from `addend`";
  let description = [{
    A work item owns `rows` elements, `row_stride` apart from its position on. Each point of the
    sequential loops, in order, adds `value` to the one that `row` picks, which is below `rows`.
    It is the only op of its kernel that writes or reduces.

    `addend` is an input with the output's layout. Where the two are the same memory, only the rows
    that are picked are touched.
  }];
  let arguments = (ins Kernel_Scalar:$value, Kernel_Buffer:$buffer, SI64Attr:$offset,
                       DenseI64ArrayAttr:$strides, I64:$row, SI64Attr:$rows, SI64Attr:$row_stride,
                       Optional<Kernel_Buffer>:$addend);
  let assemblyFormat = [{
    $value `,` $buffer `at` $offset `by` $strides `row` $row `of` $rows `by` $row_stride
    attr-dict `:` type($buffer) (`onto` $addend^ `:` type($addend))?
  }];
}

#endif
