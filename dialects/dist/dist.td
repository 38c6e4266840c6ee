// The dist dialect: where tensors lie on a mesh of ranks, and how they move.
#ifndef DTC_DIST
#define DTC_DIST

include "dialects/dist/dist_enums.td"
include "dialects/graph/graph_base.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Dist_Dialect : Dialect {
  let name = "dist";
  let cppNamespace = "::dtc::dist";
  let summary = "Placements of tensors along the axes of a mesh, and collectives";
  let description = [{
    A module is sharded along one axis at a time, the innermost first. Propagation gives ops and
    states a `dist.placement` (a list, for several results), and joins those that disagree with
    `dist.reshard`. Partitioning then leaves one program for all ranks, with local shapes and
    `dist.collective`s, which the next axis shards like any other op. The other attributes are:

    - `dist.pins`, on a parameter: the dimension that must be split along "tensor", "expert" or
      "data", or -1 for none.
    - `dist.forced`, on a gather: its tensor was meant to stay split, and the user should be told.
    - `dist.mesh`, on the module: the axes so far, the outermost first.
    - `dist.whole` and `dist.splits`, on a state or an input that was split: its whole type, and the
      splits that lead from that to its local type.
  }];
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let dependentDialects = ["::dtc::graph::GraphDialect"];
}

class Dist_Attr<string name, string attrMnemonic> : AttrDef<Dist_Dialect, name> {
  let mnemonic = attrMnemonic;
}

def Dist_AxisAttr : Dist_Attr<"Axis", "axis"> {
  let summary = "An axis of the mesh, and how many ranks lie along it";
  let parameters = (ins StringRefParameter<>:$name, "int64_t":$ranks);
  let assemblyFormat = "`<` $name `=` $ranks `>`";
  let genVerifyDecl = 1;
}

def Dist_ReplicatedAttr : Dist_Attr<"Replicated", "replicated"> {
  let summary = "Every rank holds the whole tensor; the placement of whatever names none";
}

def Dist_SplitAttr : Dist_Attr<"Split", "split"> {
  let summary = "Each rank holds a part of one dimension";
  let description = [{
    Dimension `dim` is viewed as [outer, size, stride]. With c = ceil(size / ranks), rank r holds
    [r * c, (r + 1) * c) of the middle; what lies past `size` is padding, which may hold anything.

    ```mlir
    #dist.split<<"data" = 4>, dim 0, size 7, stride 1>
    ```
  }];
  let parameters = (ins Dist_AxisAttr:$axis, "int64_t":$dim, "int64_t":$size, "int64_t":$stride);
  let assemblyFormat = "`<` $axis `,` `dim` $dim `,` `size` $size `,` `stride` $stride `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// Gives all even splits that deal out the same elements one spelling: size = ranks.
    static SplitAttr of(AxisAttr axis, ::dtc::graph::DimPart part);
    ::dtc::graph::DimPart getPart() const { return {getDim(), getSize(), getStride()}; }
    int64_t getLocalSize() const { return ::llvm::divideCeilSigned(getSize(), getAxis().getRanks()); }
    bool isEven() const { return getSize() % getAxis().getRanks() == 0; }
    bool fits(::mlir::RankedTensorType whole) const;
    ::mlir::RankedTensorType localType(::mlir::RankedTensorType whole) const;
  }];
}

def Dist_PendingAttr : Dist_Attr<"Pending", "pending"> {
  let summary = "Each rank holds one term, of the whole shape, of a reduction still to be done";
  let parameters = (ins Dist_AxisAttr:$axis, EnumParameter<Graph_Reduction>:$reduction);
  let assemblyFormat = "`<` $axis `,` $reduction `>`";
}

def Dist_Placement : AnyAttrOf<[Dist_ReplicatedAttr, Dist_SplitAttr, Dist_PendingAttr]>;

def Dist_ReshardOp : Op<Dist_Dialect, "reshard", [AllTypesMatch<["input", "result"]>]> {
  let summary = "The same tensor under another placement";
  let description = [{
    It is not pure, so that a parameter gathered for the forward pass and again for the backward
    pass is not kept in between.

    ```mlir
    %g = dist.reshard %terms : tensor<4xf32> from #dist.pending<<"data" = 2>, sum> to #dist.replicated
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, Dist_Placement:$from, Dist_Placement:$to);
  let results = (outs Res<Graph_Tensor, "", [MemAlloc]>:$result);
  let assemblyFormat = "$input `:` type($result) `from` $from `to` $to attr-dict";
  let hasVerifier = 1;
}

def Dist_CollectiveOp : Op<Dist_Dialect, "collective",
    [DeclareOpInterfaceMethods<Graph_Shardable, ["carriesPendingSum"]>]> {
  let summary = "One exchange among the ranks of an axis, for any number of tensors";
  let description = [{
    Each input has its own result. With n ranks:

    | Kind | Input | Result on rank r |
    |---|---|---|
    | `all_reduce` | `[...]` | `[...]`: the reduction of all ranks' inputs |
    | `all_gather` | `[...]` | `[n, ...]`: entry i is rank i's input |
    | `reduce_scatter` | `[n, ...]` | `[...]`: the reduction of all ranks' entries r |
    | `all_to_all` | `[n, ...]` | `[n, ...]`: entry i is rank i's entry r |

    The two kinds that reduce name a reduction. All tensors have one element type. Like a reshard,
    a collective is removed if unused, but never merged with an equal one.

    ```mlir
    %y = dist.collective reduce_scatter sum <"data" = 2> (%x) : (tensor<2x4xf32>) -> tensor<4xf32>
    ```
  }];
  let arguments = (ins Dist_CollectiveKind:$kind, OptionalAttr<Graph_Reduction>:$reduction,
                       Dist_AxisAttr:$axis, Variadic<Graph_Tensor>:$inputs);
  let results = (outs Res<Variadic<Graph_Tensor>, "", [MemAlloc]>:$results);
  let assemblyFormat = [{
    $kind ($reduction^)? $axis ` ` `(` $inputs `)` attr-dict `:` functional-type(operands, results)
  }];
  let builders = [OpBuilder<(ins "CollectiveKind":$kind,
      "::std::optional<::dtc::graph::Reduction>":$reduction, "AxisAttr":$axis,
      "::mlir::ValueRange":$inputs)>];
  let hasVerifier = 1;
}

#endif
