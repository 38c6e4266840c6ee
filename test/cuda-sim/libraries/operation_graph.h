// The graphs of cuDNN's backend interface: their rules, and what they compute.
#pragma once

#include "test/cuda-sim/libraries/convolution.h"
#include "test/cuda-sim/libraries/cudnn.h"

#include <map>
#include <optional>

namespace cudasim::dnn {

struct GraphTensor {
  int64_t id = 0, alignment = 1;
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  std::vector<int64_t> sizes, strides;
  bool isVirtual = false, isByValue = false;
};

struct Operation {
  /// Refuses sizes that do not fit.
  void check() const;

  cudnnBackendDescriptorType_t kind;
  std::vector<GraphTensor> operands;
  GraphTensor result;
  /// A cudnnPointwiseMode_t or a cudnnReduceTensorOp_t.
  int mode = 0;
  int64_t axis = -1;
};

struct OperationGraph {
  /// Whether it is one of the documented patterns of fused attention, within their limits. The real
  /// library has engines for other graphs too.
  bool isAttention() const;
  /// Whether it adds to the queries' gradient atomically.
  bool isDeterministic() const;
  int64_t workspaceBytes() const;

  /// Those that are not virtual, by their ids.
  std::map<int64_t, GraphTensor> boundTensors() const;
  /// Takes the addresses on the device, and the values of tensors that are passed by value. Unless
  /// it `isDeterministic`, products are off by a different small amount each time.
  void run(const std::map<int64_t, uint64_t> &addresses, const std::map<int64_t, double> &numbers,
           bool isDeterministic) const;

  std::vector<Operation> operations;
  /// If that is its one operation, whose operands and result are x, w and y, whichever it computes.
  std::optional<Convolution> convolution;
};

} // namespace cudasim::dnn
