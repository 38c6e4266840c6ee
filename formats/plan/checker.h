// The arithmetic of checking a plan, in which no number can be trusted.
#pragma once

#include "formats/plan/shard.h"
#include "support/error.h"

#include <algorithm>

namespace dtc {

class PlanChecker {
protected:
  PlanChecker(const fb::PlanT &plan, const std::string &path) : plan_(plan), path_(path) {}

  template <typename... Args>
  void require(bool holds, fmt::format_string<Args...> cause, Args &&...args) const {
    if (!holds)
      refuse(fmt::format(cause, std::forward<Args>(args)...));
  }

  [[noreturn]] void refuse(const std::string &cause) const {
    std::string place = place_;
    for (const size_t number : commandNumbers_)
      place += fmt::format(", command {}", number);
    throw InputError("{}: {}: the plan is invalid: {}", path_, place, cause);
  }

  /// Reports add up sizes and counts, over all iterations. This keeps each such sum in range.
  void countForReports(double amount) {
    counted_ += amount + 1;
    require(counted_ < kMostForReports, "its sizes and repetitions are too large");
  }

  int64_t multiply(int64_t a, int64_t b) const {
    int64_t product = 0;
    require(a >= 0 && b >= 0 && !__builtin_mul_overflow(a, b, &product),
            "a size is negative or too large");
    return product;
  }

  /// How many elements there are from the first to the last of a strided box.
  int64_t reach(const std::vector<int64_t> &shape, const std::vector<int64_t> &strides) const {
    require(shape.size() == strides.size(), "a shape and its strides differ in length");
    if (std::ranges::find(shape, 0) != shape.end())
      return 0;
    int64_t elements = 1;
    for (size_t i = 0; i < shape.size(); ++i)
      require(shape[i] > 0 &&
                  !__builtin_add_overflow(elements, multiply(shape[i] - 1, strides[i]), &elements),
              "a size is negative or too large");
    return elements;
  }

  /// Likewise from the start of a buffer to the last element of a batch of matrices.
  int64_t reach(const fb::MatrixLayoutT &layout, std::vector<int64_t> shape, int64_t rows,
                int64_t columns) const {
    std::vector<int64_t> strides = layout.batch_strides;
    shape.insert(shape.end(), {rows, columns});
    strides.insert(strides.end(), {layout.row_stride, layout.column_stride});
    require(TensorSpec{.shape = shape}.isValid(), "a size is negative or too large");
    int64_t elements = reach(shape, strides);
    require(layout.offset >= 0 &&
                (elements == 0 || !__builtin_add_overflow(elements, layout.offset, &elements)),
            "a matrix's offset is negative or too large");
    return elements;
  }

  int64_t elementBytes(fb::DType dtype) const {
    require(dtype <= fb::DType::MAX, "element type {} is unknown", static_cast<int>(dtype));
    return bytesOf(toDType(dtype));
  }

  bool isCuda() const { return plan_.target->kind == fb::TargetKind::Cuda; }

  static constexpr double kMostForReports = 0x1p61;

  const fb::PlanT &plan_;
  const std::string &path_;
  /// What is being checked, for the message, and the command there in each list around it.
  std::string place_;
  std::vector<size_t> commandNumbers_;
  double counted_ = 0;
};

/// Returns the least size of each of the kernel's buffers, or none if any number will do.
std::vector<int64_t> checkKernel(const fb::PlanT &plan, const std::string &path,
                                 const fb::KernelT &kernel);

} // namespace dtc
