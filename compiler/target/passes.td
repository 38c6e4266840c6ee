// The choice of a target.

include "compiler/pass_base.td"

def SetTarget : ModulePass<"set-target"> {
  let summary = "Names the module's target, whose description the later passes look up";
  let description = [{
    A module that names none is compiled for `cpu`. The passes before this one give the same IR for
    every target.

    ```mlir
    // dtc-opt --set-target=name=cuda:sm_90
    module attributes {target.name = "cuda:sm_90"} { ... }
    ```
  }];
  let options = [Option<"targetName", "name", "std::string", "\"cpu\"", "Such as cuda:sm_90">];
  let dependentDialects = ["::dtc::TargetDialect"];
}
