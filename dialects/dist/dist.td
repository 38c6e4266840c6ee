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
    - `dist.jobs`, on a state: it is a stack of these jobs; see `dist.stack`.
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
  let description = [{
    `input_dim` is the dimension of the inputs that the axis splits: 0, the rows of the batch, unless
    it says otherwise, or -1 if all its ranks see the same inputs. The name is only a label.

    ```mlir
    #dist.axis<"data" = 8>
    #dist.axis<"tensor" = 2, input_dim -1>
    ```
  }];
  let parameters = (ins StringRefParameter<>:$name, "int64_t":$ranks,
                        DefaultValuedParameter<"int64_t", "0">:$inputDim);
  let assemblyFormat = "`<` $name `=` $ranks (`,` `input_dim` $inputDim^)? `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// If so, each rank computes one term of a parameter's gradient.
    bool splitsInputs() const { return getInputDim() >= 0; }
  }];
}

def Dist_JobsAttr : Dist_Attr<"Jobs", "jobs"> {
  let summary = "Equal pieces of work that need not run on every rank; see `dist.stack`";
  let description = [{
    `cost` is the work of one job, in any unit that all groups share. Each job runs on the
    `fraction` of the ranks, rounded to a number from one to all; above 1 it is that number itself.
    Stacks of one `group` hold the same jobs, and if those run on equally many ranks, they run on
    the same ones.

    ```mlir
    #dist.jobs<group 0, cost 4096, fraction 0.25>
    ```
  }];
  let parameters = (ins "int64_t":$group, "int64_t":$cost, "::mlir::FloatAttr":$fraction);
  let assemblyFormat = "`<` `group` $group `,` `cost` $cost `,` `fraction` $fraction `>`";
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
    /// Gives all even splits that give the ranks the same elements one spelling: size = ranks.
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

def Dist_StackOp : Op<Dist_Dialect, "stack", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Joins the inputs of a group of jobs along dimension 0, and appends a blank entry";
  let description = [{
    Each input holds the next few jobs along its dimension 0. The blank entry is all zeros. The ops
    that follow must treat the entries one by one, because `assign-owners` reorders them and repeats
    or drops the blank one, so that each rank gets equally many.

    ```mlir
    %stack = dist.stack %a, %b of <group 0, cost 64, fraction 0.0>
        : (tensor<2x4x4xf32>, tensor<1x4x4xf32>) -> tensor<4x4x4xf32>
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, Dist_JobsAttr:$jobs);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$inputs `of` $jobs attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Dist_UnstackOp : Op<Dist_Dialect, "unstack", [Pure, SameOperandsAndResultElementType]> {
  let summary = "The entries of a stack of jobs, from the job `first` on";
  let description = [{
    The result's type says how many.

    ```mlir
    %b = dist.unstack %stack from 2 of <group 0, cost 64, fraction 0.0>
        : tensor<4x4x4xf32> -> tensor<1x4x4xf32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, SI64Attr:$first, Dist_JobsAttr:$jobs);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input `from` $first `of` $jobs attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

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
