// Apart from plan.td, because the generator would repeat every enumeration that a file includes.
#ifndef DTC_PLAN_ENUMS
#define DTC_PLAN_ENUMS

include "mlir/IR/EnumAttr.td"

def Plan_Stream : I32EnumAttr<"Stream", "stream", [
    I32EnumAttrCase<"Compute", 0, "compute">, I32EnumAttrCase<"Communication", 1, "communication">,
    I32EnumAttrCase<"Copy", 2, "copy">, I32EnumAttrCase<"CopyBack", 3, "copy_back">]> {
  let cppNamespace = "::dtc::plan";
}

#endif
