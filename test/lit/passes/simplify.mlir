// RUN: dtc-opt %s --simplify | FileCheck %s

graph.program "train" batch 2 {
  // CHECK: %[[X:.*]] = graph.input
  %x = graph.input "x" : tensor<2x3xf32>
  %zero = graph.constant dense<0.0> : tensor<f32>
  %two = graph.constant dense<2.0> : tensor<f32>
  %zeros = graph.broadcast %zero [] : tensor<f32> -> tensor<2x3xf32>
  %twos = graph.broadcast %two [] : tensor<f32> -> tensor<2x3xf32>

  // Views that undo each other, and adding zero, leave nothing.
  %t = graph.transpose %x [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  %back = graph.transpose %t [1, 0] : tensor<3x2xf32> -> tensor<2x3xf32>
  %same = graph.map add(%back, %zeros) : tensor<2x3xf32>
  // CHECK: graph.output "same", %[[X]]
  graph.output "same", %same : tensor<2x3xf32>

  // CHECK: graph.map mul(%[[X]], %[[X]])
  %square = graph.map pow(%x, %twos) : tensor<2x3xf32>
  graph.output "square", %square : tensor<2x3xf32>

  // CHECK: graph.constant dense<4.0
  %fours = graph.map mul(%twos, %twos) : tensor<2x3xf32>
  graph.output "fours", %fours : tensor<2x3xf32>

  // Multiplying by zero must keep a NaN.
  // CHECK: graph.map mul(%[[X]],
  %kept = graph.map mul(%x, %zeros) : tensor<2x3xf32>
  graph.output "kept", %kept : tensor<2x3xf32>

  // Barriers and collectives stay apart; an unused collective goes.
  // CHECK: graph.barrier %[[X]] tag 1
  // CHECK-NEXT: graph.barrier %[[X]] tag 2
  // CHECK-COUNT-2: dist.collective
  // CHECK-NOT: dist.collective
  %a = graph.barrier %x tag 1 : tensor<2x3xf32>
  %b = graph.barrier %x tag 2 : tensor<2x3xf32>
  %c = dist.collective all_reduce sum <"data" = 2> (%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %d = dist.collective all_reduce sum <"data" = 2> (%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %e = dist.collective all_reduce max <"data" = 2> (%x) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %all = graph.concat %a, %b, %c, %d dim 0
      : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<8x3xf32>
  graph.output "all", %all : tensor<8x3xf32>
}
