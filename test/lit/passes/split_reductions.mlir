// RUN: dtc-opt %s --split-reductions | FileCheck %s
// RUN: dtc-opt %s --set-target=name=cuda --split-reductions | FileCheck %s --check-prefix=GPU

// CHECK-LABEL: graph.program "train"
graph.program "train" batch 2048 {
  %x = graph.input "x" : tensor<2048x64xf32>
  // Columns are summed 64 rows at a time.
  // CHECK: graph.reduce sum %{{.*}} [1] : tensor<32x64x64xf32> -> tensor<32x64xf32>
  // CHECK-NEXT: graph.reduce sum %{{.*}} [0] : tensor<32x64xf32> -> tensor<64xf32>
  %columns = graph.reduce sum %x [0] : tensor<2048x64xf32> -> tensor<64xf32>
  // CHECK: graph.reduce max %{{.*}} [1] : tensor<16x8192xf32> -> tensor<16xf32>
  // CHECK-NEXT: graph.reduce max %{{.*}} [0] : tensor<16xf32> -> tensor<f32>
  %all = graph.reduce max %x [0, 1] : tensor<2048x64xf32> -> tensor<f32>
  // There are rows enough for every thread.
  // CHECK-NEXT: graph.reduce sum %{{.*}} [1] : tensor<2048x64xf32> -> tensor<2048xf32>
  %rows = graph.reduce sum %x [1] : tensor<2048x64xf32> -> tensor<2048xf32>
  // These are enough for a CPU, but not for a GPU.
  %y = graph.input "y" : tensor<64x32768xf32>
  // CHECK: graph.reduce sum %{{.*}} [1] : tensor<64x32768xf32> -> tensor<64xf32>
  // GPU: graph.reduce sum %{{.*}} [2] : tensor<64x4x8192xf32> -> tensor<64x4xf32>
  %channels = graph.reduce sum %y [1] : tensor<64x32768xf32> -> tensor<64xf32>
  // On a GPU tall columns are cut once, into just enough parts to fill it.
  %z = graph.input "z" : tensor<65536x256xf32>
  // GPU: graph.reduce sum %{{.*}} [1] : tensor<512x128x256xf32> -> tensor<512x256xf32>
  // GPU-NEXT: graph.reduce sum %{{.*}} [0] : tensor<512x256xf32> -> tensor<256xf32>
  %tall = graph.reduce sum %z [0] : tensor<65536x256xf32> -> tensor<256xf32>
}
