// The graph dialect's types, attributes and interfaces.
#ifndef DTC_GRAPH_BASE
#define DTC_GRAPH_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::dtc::graph";
  let summary = "Pure operations on statically shaped tensors";
  let description = [{
    A module holds `graph.state` declarations and the `graph.program`s that share that state.
    Programs are written for one device. There are few primitives; layers are library code.

    Each op of a program has the attribute `graph.origin`, which holds its phase and its module. An
    op's location is only the user's line: no pass decides anything by it.
  }];
  let hasOperationAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
}

def Graph_Tensor : ConfinedType<
    StaticShapeTensorOf<[I1, I8, I16, I32, I64, F16, BF16, F32, F64]>,
    [CPred<"::llvm::cast<::mlir::ShapedType>($_self).getNumElements() > 0">],
    "non-empty statically shaped tensor", "::mlir::RankedTensorType">;

class Graph_TensorOf<list<Type> types, string summary> : ConfinedType<
    Graph_Tensor, [TensorOf<types>.predicate], summary, "::mlir::RankedTensorType">;
def Graph_BoolTensor : Graph_TensorOf<[I1], "tensor of booleans">;
def Graph_IndexTensor : Graph_TensorOf<[I64], "tensor of 64-bit integers">;
def Graph_FloatTensor : Graph_TensorOf<[AnyFloat], "tensor of floats">;

class Graph_Scalar<int width, string summary> : ConfinedType<0DTensorOf<[I<width>]>, [], summary,
    "::mlir::RankedTensorType">,
    BuildableType<"::mlir::RankedTensorType::get({}, $_builder.getIntegerType(" # width # "))">;
def Graph_Predicate : Graph_Scalar<1, "boolean scalar">;
def Graph_Counter : Graph_Scalar<64, "64-bit integer scalar">;

//===--- Enumerations ---===//

// `names` are in CamelCase, and are spelt in lower case in the IR.
class Graph_Enum<string name, string summary, list<string> names> : I32EnumAttr<name, summary,
    !foreach(i, !range(names), I32EnumAttrCase<names[i], i, !tolower(names[i])>)> {
  let cppNamespace = "::dtc::graph";
}

// Each has a row in functions.cpp.
def Graph_Function : Graph_Enum<"Function", "elementwise function", [
  "Add", "Sub", "Mul", "Div", "Ratio", "Quot", "Rem", "Max", "Min", "Pow", "Atan2",
  "Neg", "Abs", "Sign", "Floor", "Ceil", "Round",
  "Exp", "Expm1", "Log", "Log1p", "Sqrt", "Rsqrt", "Tanh", "Logistic", "Erf", "Sin", "Cos",
  "And", "Or", "Xor", "Not", "Shl", "Shr", "Philox",
  "Eq", "Ne", "Lt", "Le", "Gt", "Ge", "Select", "Cast", "Detach"]>;

def Graph_Reduction : Graph_Enum<"Reduction", "reduction", ["Sum", "Max", "Min", "Product"]>;
def Graph_Role : Graph_Enum<"Role", "role of state",
    ["Parameter", "Buffer", "Optimizer", "Constant", "Copy", "Carried", "Transient"]>;
def Graph_ConvolutionTensor : Graph_Enum<"ConvolutionTensor", "tensor of a convolution",
    ["Input", "Weight", "Output"]>;
def Graph_Decomposition : Graph_Enum<"Decomposition", "decomposition", ["Eigh", "Qr"]>;
def Graph_Phase : Graph_Enum<"Phase", "phase of a step",
    ["Forward", "Recompute", "Backward", "Update"]>;
def Graph_ProgramKind : Graph_Enum<"ProgramKind", "kind of program", ["Init", "Train", "Evaluate"]>;
def Graph_Purpose : I32EnumAttr<"Purpose", "purpose of an op", [
    I32EnumAttrCase<"None", 0, "none">,
    I32EnumAttrCase<"Statistics", 1, "statistics">,
    I32EnumAttrCase<"FusedWithBackward", 2, "fused_with_backward">]> {
  let cppNamespace = "::dtc::graph";
  let genSpecializedAttr = 0;
}

//===--- Attributes ---===//

class Graph_Attr<string name, string attrMnemonic> : AttrDef<Graph_Dialect, name> {
  let mnemonic = attrMnemonic;
}

def Graph_ScopeAttr : Graph_Attr<"Scope", "scope"> {
  let summary = "One call of one of the model's modules";
  let description = [{
    `path` is the module's name (`blocks.3.mlp`; empty for the model itself), `className` has no
    package, and `call` counts the module's earlier calls in the same forward pass.
  }];
  let parameters = (ins StringRefParameter<>:$path, StringRefParameter<>:$className,
                        "int64_t":$call, OptionalParameter<"ScopeAttr">:$parent);
  let assemblyFormat = "`<` $path `,` $className `,` $call (`in` $parent^)? `>`";
}

def Graph_PurposeParameter : EnumParameter<Graph_Purpose> {
  let defaultValue = "::dtc::graph::Purpose::None";
}

def Graph_OriginAttr : Graph_Attr<"Origin", "origin"> {
  let summary = "The phase of the step and the module that an op belongs to";
  let description = [{
    It is the value of an op's attribute `graph.origin`, and the ops that replace one inherit it. If
    a `graph.program` has the attribute, as every imported one does, then so must all of its ops. In
    other programs, such as those written by hand, an op without it is in the forward pass.

    A few ops have a purpose too:

    - `statistics`: the op runs in the backward pass, but computes a preconditioner's statistics of
      a layer and no gradient. Its sums over ranks are never compressed.
    - `fused_with_backward`: the op may share a kernel with ops of the backward pass. A loss that is
      computed in chunks thus reads its logits once for both its value and its gradient.

    ```mlir
    #mlp = #graph.scope<"blocks.3.mlp", "MLP", 0>
    #backward = #graph.origin<backward, #mlp>
    %y = graph.map neg(%x) {graph.origin = #backward} : tensor<4xf32>
    ```
  }];
  let parameters = (ins EnumParameter<Graph_Phase>:$phase, Graph_PurposeParameter:$purpose,
                        OptionalParameter<"ScopeAttr">:$scope);
  let assemblyFormat = "`<` $phase (`as` $purpose^)? (`,` $scope^)? `>`";
}

def Graph_PieceAttr : Graph_Attr<"Piece", "piece"> {
  let summary = "A box of a state's first value, stored in a file";
  let description = [{ The fields are those of `Piece` in the plan's schema. }];
  let parameters = (ins StringRefParameter<>:$path, "int64_t":$fileBytes, "int64_t":$fileOffset,
                        StringRefParameter<>:$dtype, "::mlir::DenseI64ArrayAttr":$strides,
                        "::mlir::DenseI64ArrayAttr":$start, "::mlir::DenseI64ArrayAttr":$shape);
  let assemblyFormat = "`<` struct(params) `>`";
}

//===--- Interfaces ---===//

class Graph_Interface<string name> : OpInterface<name> { let cppNamespace = "::dtc::graph"; }

def Graph_Interpretable : Graph_Interface<"Interpretable"> {
  let description = "An op with a slow, obvious implementation in f64, which is its meaning.";
  let methods = [
    InterfaceMethod<"Computes the results.", "::std::vector<::dtc::graph::Array>", "evaluate",
                    (ins "::llvm::ArrayRef<::dtc::graph::Array>":$arrays)>
  ];
}

def Graph_Differentiable : Graph_Interface<"Differentiable"> {
  let description = "An op through whose float results gradients flow to its float operands.";
  let methods = [
    InterfaceMethod<"Whether the results' gradients reach the given float operand.",
                    "bool", "passesGradientTo", (ins "unsigned":$operand), "", "return true;">,
    InterfaceMethod<[{
        The vector-Jacobian product. Takes the gradient of each result, or null for zero, and builds
        that of each wanted operand. The others are null or left out at the end.
      }], "::llvm::SmallVector<::mlir::Value>", "vjp",
      (ins "::dtc::graph::Builder &":$b, "::llvm::ArrayRef<::mlir::Value>":$cotangents,
           "::llvm::ArrayRef<bool>":$wanted)>
  ];
}

def Graph_Shardable : Graph_Interface<"Shardable"> {
  let description = "An op that can run on parts of its operands.";
  let methods = [
    InterfaceMethod<"The ways in which the op can be split, best first.",
                    "::llvm::SmallVector<::dtc::graph::Factor, 4>", "getFactors">,
    InterfaceMethod<[{
        Whether summing the flagged operands over ranks may as well happen to the result.
      }], "bool", "carriesPendingSum", (ins "::llvm::ArrayRef<bool>":$pending), "",
      "return false;">,
    InterfaceMethod<[{
        Called on a copy of the op that already has local operands and result types. Adjusts
        whatever else depends on sizes or positions, and returns the op that gives the results.
      }], "::mlir::Operation *", "localize", (ins "const ::dtc::graph::Shard &":$shard), "",
      "return $_op.getOperation();">
  ];
}

def Graph_Costed : Graph_Interface<"Costed"> {
  let description = "An op that does arithmetic.";
  let methods = [InterfaceMethod<"Operations for one execution.", "int64_t", "getFlops">];
}

def Graph_Product : Graph_Interface<"Product"> {
  let description = [{
    An op that sums products of its leading operands, the multiplicands. Mixed precision gives it
    those in 16 bits.
  }];
  let methods = [
    InterfaceMethod<"", "unsigned", "getNumMultiplicands", (ins), "", "return 2;">,
    InterfaceMethod<[{
        Whether 16-bit multiplicands may have an f32 result. If not, the first result has their type.
      }], "bool", "mayWiden", (ins), "", "return true;">
  ];
}

def Graph_Mover : Graph_Interface<"Mover"> {
  let description = [{
    An op whose result holds only elements of its float operands, or zeros. A cast of those operands
    may as well happen to the result.
  }];
}

def Graph_Control : Graph_Interface<"Control"> {
  let description = "An op that runs the one block of its region, any number of times.";
  let methods = [
    InterfaceMethod<"The operands that the body can name.", "::mlir::OperandRange", "getInputs">,
    InterfaceMethod<"How many leading inputs the body replaces.", "int64_t", "getCarried">
  ];
}

def Graph_View : Graph_Interface<"View"> {
  let description = "An op whose result only repeats or rearranges elements of its one operand.";
  let methods = [
    InterfaceMethod<"Maps an index of the result to one of the operand.",
                    "::mlir::AffineMap", "getSourceMap">
  ];
}

#endif
