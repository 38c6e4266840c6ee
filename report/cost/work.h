// What one command does, in the words and numbers that reports show.
#pragma once

#include "formats/plan/plan_generated.h"
#include "report/cost/hardware.h"

namespace dtc {

/// "forward", "train", "copy_back".
std::string nameOf(fb::Phase phase);
std::string nameOf(fb::ProgramKind kind);
std::string nameOf(fb::Stream stream);
/// The name of the command's kernel; or else one such as "all_reduce" or "copy".
std::string operationOf(const fb::CommandT &command, const fb::PlanT &plan);

/// The device's peak in operations per second, for the type in which the kernel computes.
double arithmeticRateOf(const fb::KernelT &kernel, const DeviceModel &device);

/// One execution of a command.
struct Work {
  static Work of(const fb::CommandT &command, const fb::PlanT &plan);

  /// "matmul", "attention", "generated" and the other kinds of kernel; "collective", "copy" or
  /// "offload".
  std::string kind;
  /// Of a product, a convolution, attention or a decomposition; otherwise empty.
  std::string shape;
  /// Read plus written, each element once. For a transfer, the bytes of its larger side.
  int64_t bytes = 0;
};

} // namespace dtc
