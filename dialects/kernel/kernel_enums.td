// Apart from kernel_ops.td, because the generator would repeat every enumeration that a file includes.
#ifndef DTC_KERNEL_ENUMS
#define DTC_KERNEL_ENUMS

include "mlir/IR/EnumAttr.td"

// The numbers are those of the plan's schema.
def Kernel_Activation : I32EnumAttr<"Activation", "activation", [
    I32EnumAttrCase<"Relu", 1, "relu">, I32EnumAttrCase<"Gelu", 2, "gelu">,
    I32EnumAttrCase<"GeluGradient", 3, "gelu_gradient">]> {
  let cppNamespace = "::dtc::kernel";
}

#endif
