// Apart from plan.td, because the generator would repeat every enumeration that a file includes.
#ifndef DTC_PLAN_ENUMS
#define DTC_PLAN_ENUMS

include "mlir/IR/EnumAttr.td"

def Plan_Stream : I32EnumAttr<"Stream", "stream", [
    I32EnumAttrCase<"Compute", 0, "compute">, I32EnumAttrCase<"Communication", 1, "communication">,
    I32EnumAttrCase<"Copy", 2, "copy">, I32EnumAttrCase<"CopyBack", 3, "copy_back">]> {
  let cppNamespace = "::dtc::plan";
}

def Plan_ValueKind : I32EnumAttr<"ValueKind", "kind of value", [
    I32EnumAttrCase<"Batch", 0, "batch">, I32EnumAttrCase<"WorkingWeight", 1, "working_weight">,
    I32EnumAttrCase<"Gradient", 2, "gradient">, I32EnumAttrCase<"Activation", 3, "activation">,
    I32EnumAttrCase<"Recomputed", 4, "recomputed">,
    I32EnumAttrCase<"ActivationGradient", 5, "activation_gradient">,
    I32EnumAttrCase<"Update", 6, "update">]> {
  let cppNamespace = "::dtc::plan";
}

#endif
