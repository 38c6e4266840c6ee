// Apart from dist.td, because the generator would repeat every enumeration that a file includes.
#ifndef DTC_DIST_ENUMS
#define DTC_DIST_ENUMS

include "mlir/IR/EnumAttr.td"

def Dist_CollectiveKind : I32EnumAttr<"CollectiveKind", "kind of collective", [
    I32EnumAttrCase<"AllReduce", 0, "all_reduce">, I32EnumAttrCase<"AllGather", 1, "all_gather">,
    I32EnumAttrCase<"ReduceScatter", 2, "reduce_scatter">,
    I32EnumAttrCase<"AllToAll", 3, "all_to_all">]> {
  let cppNamespace = "::dtc::dist";
}

#endif
