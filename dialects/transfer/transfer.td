// The transfer dialect: what moves between the arena and offload memory, and what it keeps alive.
#ifndef DTC_TRANSFER
#define DTC_TRANSFER

include "dialects/graph/graph_base.td"
include "mlir/IR/SymbolInterfaces.td"

def Transfer_Dialect : Dialect {
  let name = "transfer";
  let cppNamespace = "::dtc::transfer";
  let summary = "Moves of tensors to and from offload memory";
  let description = [{
    Offload memory is a second, slower block of bytes that kernels cannot touch. These ops appear
    once a program is in its final order, which they rely on: none of them is pure.
  }];
  let dependentDialects = ["::dtc::kernel::KernelDialect"];
}

class Transfer_Op<string mnemonic, list<Trait> traits = []>
    : Op<Transfer_Dialect, mnemonic, traits>;

def Transfer_SwapInOp : Transfer_Op<"swap_in"> {
  let summary = "The tensor that offload memory holds at `offset`";
  let description = [{
    ```mlir
    %w = transfer.swap_in 128 : tensor<4x8xf32>
    ```
  }];
  let arguments = (ins SI64Attr:$offset);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$offset attr-dict `:` type($result)";
}

def Transfer_SwapOutOp : Transfer_Op<"swap_out"> {
  let summary = "Puts a tensor into offload memory at `offset`";
  let arguments = (ins Graph_Tensor:$value, SI64Attr:$offset);
  let assemblyFormat = "$value `to` $offset attr-dict `:` type($value)";
}

def Transfer_StreamOp : Transfer_Op<"stream", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "One call of an elementwise kernel, some of whose buffers are in offload memory";
  let description = [{
    `places` has an entry for each buffer of the kernel: its offset in offload memory, or -1 for the
    next operand or result. The call is made `piece` elements at a time. The pieces pass through the
    last result, which is scratch memory, and travel while the kernel works on another.

    ```mlir
    %w2, %scratch = transfer.stream @momentum(%w, %g) extent 4096 piece 1024 places [-1, -1, 0, -1, 0]
        : (tensor<4096xf32>, tensor<4096xf32>) -> (tensor<4096xf32>, tensor<12288xi8>)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Graph_Tensor>:$arguments,
                       SI64Attr:$extent, SI64Attr:$piece, DenseI64ArrayAttr:$places);
  let results = (outs Variadic<Graph_Tensor>:$outputs, Graph_Tensor:$scratch);
  let assemblyFormat = [{
    $kernel `(` $arguments `)` `extent` $extent `piece` $piece `places` $places attr-dict `:`
    functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t kInArena = -1;

    kernel::LoopsOp getDefinition(::mlir::SymbolTableCollection &symbols);
    /// As for kernel.call.
    bool mayOverwrite(unsigned result, unsigned operand, ::mlir::SymbolTableCollection &symbols);
  }];
}

def Transfer_HoldOp : Transfer_Op<"hold"> {
  let summary = "Keeps the memory of its operands from being reused before this point";
  let description = [{
    Whatever reuses the source of a collective or a swap-out must wait for that to end. A hold puts
    off the reuse, and so the wait.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

#endif
