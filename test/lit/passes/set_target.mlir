// RUN: dtc-opt %s --split-input-file --verify-diagnostics --set-target=name=cuda:sm_90 | FileCheck %s
// RUN: echo | not dtc-opt --set-target=name=tpu 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: error: unknown target 'tpu'

// CHECK: module attributes {target.name = "cuda:sm_90"}
module attributes {target.name = "cpu:x86-64-v3"} {}

// -----

// expected-error @+1 {{target 'cuda:sm_75' names no supported GPU}}
module attributes {target.name = "cuda:sm_75"} {}

// -----

// expected-error @+1 {{the only attribute of its dialect is the string target.name on a module}}
module attributes {target.name = 90} {}
