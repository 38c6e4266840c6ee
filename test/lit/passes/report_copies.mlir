// RUN: dtc-opt %s --report-copies='least-bytes=32' 2>&1 \
// RUN:   | FileCheck %s --implicit-check-not=warning --implicit-check-not=dist.forced

// One warning for a line, about its largest copy; none for a small copy or a planned gather.
// CHECK: model.dt:3:1: warning: {{.*}} along the data axis, so each rank gathers a full-size copy of 64 bytes
graph.program "train" batch 4 {
  %a = graph.input "a" : tensor<2xf32>
  %b = graph.input "b" : tensor<2x2xf32>
  %c = graph.input "c" : tensor<2x4xf32>
  %0 = dist.collective all_gather <"data" = 2> (%b) {dist.forced} : (tensor<2x2xf32>) -> tensor<2x2x2xf32> loc("model.dt":3:1)
  %1 = dist.collective all_gather <"data" = 2> (%c) {dist.forced} : (tensor<2x4xf32>) -> tensor<2x2x4xf32> loc("model.dt":3:1)
  %2 = dist.collective all_gather <"data" = 2> (%a) {dist.forced} : (tensor<2xf32>) -> tensor<2x2xf32> loc("model.dt":4:1)
  %3 = dist.collective all_gather <"data" = 2> (%c) : (tensor<2x4xf32>) -> tensor<2x2x4xf32> loc("model.dt":5:1)
}
