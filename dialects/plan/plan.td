// The plan dialect: commands over one arena. It mirrors the plan's schema, formats/plan/plan.fbs.
#ifndef DTC_PLAN
#define DTC_PLAN

include "dialects/dist/dist.td"
include "dialects/plan/plan_enums.td"
include "mlir/IR/SymbolInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::dtc::plan";
  let summary = "Commands over one preplanned block of memory";
  let description = [{
    Buffer assignment turns each `graph.program` into a `plan.program`. The module then has
    `plan.arena_bytes`, perhaps the offset and size of a `plan.workspace`, and each `graph.state` a
    `plan.offset`. Running the commands in their order is always right; streams allow overlap.

    A module that uses offload memory has `plan.offloaded_bytes`. The offset of a state that is
    marked `plan.offloaded` lies there.
  }];
  let dependentDialects = ["::dtc::dist::DistDialect"];
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kArenaBytes = "plan.arena_bytes", kOffset = "plan.offset",
                                           kLiveBytes = "plan.live_bytes",
                                           kWorkspace = "plan.workspace", kOffloaded = "plan.offloaded",
                                           kOffloadedBytes = "plan.offloaded_bytes";
    /// Of every buffer: a cache line, and the widest vector.
    static constexpr int64_t kAlignment = 64;
  }];
}

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

defvar Buffer = AnyStaticShapeMemRef;
class ScalarBuffer<list<Type> types> : MemRefRankOf<types, [0]>;
defvar Count = ConfinedAttr<SI64Attr, [AttrConstraint<
    CPred<"::llvm::cast<::mlir::IntegerAttr>($_self).getSInt() >= 0">, "that is not negative">]>;

def Plan_ProgramOp : Plan_Op<"program",
    [IsolatedFromAbove, SingleBlock, NoTerminator, HasParent<"::mlir::ModuleOp">]> {
  let summary = "Buffers, their bindings to the runtime, and commands";
  let description = "It has the name and the kind of the `graph.program` that it came from.";
  let arguments = (ins StrAttr:$name, Graph_ProgramKind:$kind, Count:$batch_size,
                       DefaultValuedAttr<Count, "1">:$micro_batches);
  let regions = (region SizedRegion<1>:$code);
  let assemblyFormat =
      "custom<NameAndKind>($name, $kind) `batch` $batch_size attr-dict-with-keyword $code";
}

def Plan_ProcedureOp : Plan_Op<"procedure",
    [IsolatedFromAbove, SingleBlock, NoTerminator, Symbol, HasParent<"::mlir::ModuleOp">]> {
  let summary = "Commands that each `plan.call` runs on other memory";
  let description = [{
    `slots` gives the size of each slot in bytes. The procedure's buffers lie in those slots, or at
    fixed places in the arena. Its events are those of the program that calls it.

    ```mlir
    plan.procedure @cell slots [128, 128] {
      %x = plan.buffer 0 slot 1 : memref<32xf32>
      %y = plan.buffer 0 slot 2 : memref<32xf32>
      %w = plan.buffer 4096 : memref<32xf32>
      plan.launch @add(%x, %w, %y) extents [32] flops 32 : memref<32xf32>, memref<32xf32>, memref<32xf32>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, DenseI64ArrayAttr:$slots);
  let regions = (region SizedRegion<1>:$code);
  let assemblyFormat = "$sym_name `slots` $slots attr-dict-with-keyword $code";
}

def Plan_BufferOp : Plan_Op<"buffer", [Pure]> {
  let summary = "A dense row-major tensor at an aligned offset inside the arena";
  let description = [{
    ```mlir
    %x = plan.buffer 128 : memref<4x8xf32>
    ```

    In a `plan.procedure` it may lie in one of the slots, which are numbered from 1. The offset then
    counts from the start of that slot.

    ```mlir
    %row = plan.buffer 0 slot 2 : memref<8xf32>
    ```
  }];
  let arguments = (ins Count:$offset, DefaultValuedAttr<Count, "0">:$slot);
  let results = (outs Buffer:$result);
  let assemblyFormat = "$offset (`slot` $slot^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = "int64_t getBytes();";
}

//===--- Dataflow, for reports ---===//

def Plan_TemporaryOp : Plan_Op<"temporary", [HasParent<"ProgramOp">]> {
  let summary = "Says during which commands a value takes a part of the arena";
  let description = [{
    The commands that do work are numbered from 0, with each call inlined. The `producer` is the one
    that computes the value, or -1.

    ```mlir
    plan.temporary activation 128 from 3 to 17 producer 3 : tensor<4x8xf32>
    ```
  }];
  let arguments = (ins Plan_ValueKind:$kind, Count:$offset, Count:$first, Count:$last,
                       SI64Attr:$producer, TypeAttrOf<Graph_Tensor>:$type);
  let assemblyFormat =
      "$kind $offset `from` $first `to` $last `producer` $producer attr-dict `:` $type";
}

def Plan_ReadsOp : Plan_Op<"reads", [HasParent<"ProgramOp">]> {
  let summary = "Says which results of other commands, which state and which inputs a command reads";
  let description = [{
    ```mlir
    plan.reads 5 results [3, 4] states ["fc.weight"] inputs []
    ```
  }];
  let arguments = (ins Count:$command, DenseI64ArrayAttr:$producers, StrArrayAttr:$states,
                       StrArrayAttr:$inputs);
  let assemblyFormat = "$command `results` $producers `states` $states `inputs` $inputs attr-dict";
}

//===--- Bindings ---===//

class Plan_Binding<string mnemonic, Type buffer> : Plan_Op<mnemonic, [HasParent<"ProgramOp">]> {
  let arguments = (ins StrAttr:$name, buffer:$buffer);
  let assemblyFormat = "$name `,` $buffer attr-dict `:` type($buffer)";
}

def Plan_InputOp : Plan_Binding<"input", Buffer> {
  let summary = "Where the runtime stores this rank's part of a model input";
}

def Plan_ScalarOp : Plan_Binding<"scalar", ScalarBuffer<[I64, F64]>> {
  let summary = "Where the runtime stores a number";
}

def Plan_OutputOp : Plan_Binding<"output", Buffer> {
  let summary = "Where the runtime finds a result";
}

def Plan_CheckOp : Plan_Op<"check", [HasParent<"ProgramOp">]> {
  let summary = "Where the runtime finds the status of a check";
  let arguments = (ins ScalarBuffer<[I64]>:$buffer, StrAttr:$message, StrAttr:$input);
  let assemblyFormat = "$buffer $message `input` $input attr-dict `:` type($buffer)";
}

def Plan_LiteralOp : Plan_Op<"literal", [HasParent<"ProgramOp">]> {
  let summary = "What a buffer holds for as long as the plan is loaded";
  let arguments = (ins Buffer:$buffer, ElementsAttr:$value);
  let assemblyFormat = "$buffer `:` type($buffer) attr-dict `=` $value";
  let hasVerifier = 1;
}

//===--- Commands ---===//

def Plan_LaunchOp : Plan_Op<"launch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel once for each of `extents`";
  let description = [{
    The invocations share `buffers` out evenly; each takes its inputs, then its `outputs` outputs.

    ```mlir
    plan.launch @add(%a, %b, %sum) extents [32] flops 32 : memref<32xf32>, memref<32xf32>, memref<32xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Buffer>:$buffers,
                       DenseI64ArrayAttr:$extents, Count:$flops,
                       DefaultValuedAttr<Count, "1">:$outputs);
  let assemblyFormat =
      "$kernel `(` $buffers `)` `extents` $extents `flops` $flops attr-dict `:` type($buffers)";
  let hasVerifier = 1;
}

def Plan_CopyOp : Plan_Op<"copy", [AllTypesMatch<["source", "target"]>]> {
  let summary = "Copies one buffer to another";
  let arguments = (ins Buffer:$source, Buffer:$target);
  let assemblyFormat = "$source `to` $target attr-dict `:` type($source)";
}

def Plan_SwapInOp : Plan_Op<"swap_in"> {
  let summary = "Fills a buffer from an offset in offload memory";
  let arguments = (ins Count:$source, Buffer:$target,
                       DefaultValuedAttr<Plan_Stream, "Stream::Compute">:$stream);
  let assemblyFormat = "$source `to` $target (`on` $stream^)? attr-dict `:` type($target)";
}

def Plan_SwapOutOp : Plan_Op<"swap_out"> {
  let summary = "Copies a buffer to an offset in offload memory";
  let arguments = (ins Buffer:$source, Count:$target,
                       DefaultValuedAttr<Plan_Stream, "Stream::Compute">:$stream);
  let assemblyFormat = "$source `to` $target (`on` $stream^)? attr-dict `:` type($source)";
}

def Plan_CollectiveOp : Plan_Op<"collective", [SameVariadicOperandSize]> {
  let summary = "A `dist.collective` from buffers to buffers";
  let arguments = (ins Dist_CollectiveKind:$kind, OptionalAttr<Graph_Reduction>:$reduction,
                       Dist_AxisAttr:$axis, Variadic<Buffer>:$sources, Variadic<Buffer>:$targets,
                       DefaultValuedAttr<Plan_Stream, "Stream::Compute">:$stream);
  let assemblyFormat = [{
    $kind ($reduction^)? $axis ` ` `(` $sources `)` `to` ` ` `(` $targets `)` (`on` $stream^)?
    attr-dict `:` type($sources) `to` type($targets)
  }];
}

class Plan_EventOp<string mnemonic> : Plan_Op<mnemonic> {
  let arguments = (ins Count:$event, Plan_Stream:$stream);
  let assemblyFormat = "$event `on` $stream attr-dict";
}

def Plan_SignalOp : Plan_EventOp<"signal"> {
  let summary = "Marks an event once the stream's earlier commands are done";
}

def Plan_WaitOp : Plan_EventOp<"wait"> {
  let summary = "Holds the stream's later commands until the event is marked";
}

def Plan_RepeatOp : Plan_Op<"repeat", [SingleBlock, NoTerminator, AttrSizedOperandSegments]> {
  let summary = "Runs its commands `count` times";
  let description = [{
    With a `counter`, it stores each iteration's number there. With a `limit`, it stops after that
    many iterations if they are fewer.
  }];
  let arguments = (ins Count:$count, Optional<ScalarBuffer<[I64]>>:$counter,
                       Optional<ScalarBuffer<[I64]>>:$limit);
  let regions = (region SizedRegion<1>:$code);
  let assemblyFormat = [{
    $count (`counter` $counter^ `:` type($counter))? (`limit` $limit^ `:` type($limit))?
    attr-dict-with-keyword $code
  }];
}

def Plan_IfOp : Plan_Op<"if", [SingleBlock, NoTerminator]> {
  let summary = "Runs its commands if `predicate` holds true";
  let description = "`unchanged` is that of `If` in the plan's schema.";
  let arguments = (ins ScalarBuffer<[I1]>:$predicate, UnitAttr:$unchanged);
  let regions = (region SizedRegion<1>:$code);
  let assemblyFormat = "$predicate `:` type($predicate) attr-dict-with-keyword $code";
}

def Plan_CallOp : Plan_Op<"call", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs the commands of a procedure, with each slot at the start of a buffer";
  let description = [{
    Directly or indirectly inside a `plan.repeat`, a slot moves on by its stride with each iteration
    of the innermost one. Strides count bytes, and on a GPU they are multiples of 16. Streams do not
    meet at a call. This runs `@cell` on the rows of `%xs` and `%ys`, from the last to the first:

    ```mlir
    %x = plan.buffer 1152 : memref<32xf32>  // Row 9 of %xs, which starts at 0.
    %y = plan.buffer 2432 : memref<32xf32>  // Row 9 of %ys, which starts at 1280.
    plan.repeat 10 {
      plan.call @cell(%x, %y) strides [-128, -128] : memref<32xf32>, memref<32xf32>
    }
    ```

    A slot starts at its buffer plus its entry in `offsets`, if there are any. So the same call can
    name the whole tensors, and its rows need not be aligned as buffers are:

    ```mlir
    plan.call @cell(%xs, %ys) offsets [1152, 1152] strides [-128, -128]
        : memref<10x32xf32>, memref<10x32xf32>
    ```

    1. The procedure comes before any procedure that calls it, so there is no recursion.
    2. There is a buffer and a stride for each slot, and an offset for each or for none.
    3. Only a call inside a `plan.repeat` has strides other than 0.
    4. In every iteration, each slot lies inside the arena, or inside the caller's own slot.
  }];
  let arguments = (ins FlatSymbolRefAttr:$procedure, Variadic<Buffer>:$buffers,
                       DenseI64ArrayAttr:$strides, OptionalAttr<DenseI64ArrayAttr>:$offsets);
  let builders = [
    OpBuilder<(ins "::llvm::StringRef":$procedure, "::mlir::ValueRange":$buffers,
                   "::llvm::ArrayRef<int64_t>":$strides),
              [{ build($_builder, $_state, procedure, buffers, strides, nullptr); }]>];
  let assemblyFormat = [{
    $procedure `(` $buffers `)` (`offsets` $offsets^)? `strides` $strides attr-dict
    (`:` type($buffers)^)?
  }];
  let extraClassDeclaration = [{
    /// Where the slot with this index, from 0, starts in the first iteration.
    int64_t getStart(unsigned index);
  }];
}

#endif
