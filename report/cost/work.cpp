#include "report/cost/work.h"

#include "formats/plan/attention.h"

#include <cctype>
#include <fmt/format.h>
#include <span>

namespace dtc {
namespace {

using Sizes = std::vector<int64_t>;

/// "all_reduce" for "AllReduce".
std::string snakeCase(std::string_view name) {
  std::string text;
  for (const unsigned char c : name) {
    if (std::isupper(c) != 0 && !text.empty())
      text += '_';
    text += static_cast<char>(std::tolower(c));
  }
  return text;
}

int64_t productOf(const Sizes &sizes) { return TensorSpec{.shape = sizes}.elements(); }

std::string withBatch(int64_t batch, const std::string &shape) {
  return batch == 1 ? shape : fmt::format("{} of {}", batch, shape);
}

/// "32x32" for 1, 32, 32.
std::string spatial(std::span<const int64_t> sizes) {
  while (sizes.size() > 2 && sizes.front() == 1)
    sizes = sizes.subspan(1);
  return fmt::to_string(fmt::join(sizes, "x"));
}

std::string convolutionShape(int64_t batch, std::span<const int64_t> positions, int64_t channels,
                             int64_t outputs, std::span<const int64_t> taps) {
  return withBatch(
      batch, fmt::format("{} {}>{} by {}", spatial(positions), channels, outputs, spatial(taps)));
}

std::string describe(const fb::KernelBodyUnion &body) {
  if (const auto *p = body.AsMatmul()) {
    auto order = [](const fb::MatrixLayoutT &layout) {
      return layout.column_stride == 1 ? 'N' : 'T';
    };
    return withBatch(productOf(p->batch),
                     fmt::format("{}x{}x{} {}{}", p->m, p->n, p->k, order(*p->a), order(*p->b)));
  }
  if (const auto *a = body.AsAttention())
    return withBatch(productOf(a->batch), fmt::format("{}x{}x{}{}", a->queries, a->keys,
                                                      a->key_width, a->right ? " causal" : ""));
  if (const auto *c = body.AsConvolution())
    return convolutionShape(c->x_shape[0], std::span(c->y_shape).subspan(2), c->x_shape[1],
                            c->y_shape[1], std::span(c->w_shape).subspan(2));
  if (const auto *c = body.AsBlockedConvolution())
    return convolutionShape(c->batch, c->output_sizes, c->groups * c->input_channels,
                            c->groups * c->output_channels, c->filter_sizes) +
           (c->winograd ? " winograd" : "");
  if (const auto *d = body.AsDecomposition())
    return withBatch(d->batch, fmt::format("{0}x{0}", d->size));
  return "";
}

/// For each of the first buffers, the most bytes that an invocation touches. A kernel may get a
/// whole tensor and use a slice, as of chunked attention.
Sizes touchedBy(const fb::KernelBodyUnion &body, fb::TargetKind target) {
  if (const auto *generated = body.AsGenerated())
    return generated->touched;
  Sizes bytes;
  if (const auto *p = body.AsMatmul()) {
    const int64_t unit = productOf(p->batch) * bytesOf(toDType(p->dtype));
    bytes = {unit * p->m * p->k, unit * p->k * p->n};
  } else if (const auto *a = body.AsAttention()) {
    bytes = touchedBytes(*a, target);
  }
  return bytes;
}

Work workOf(const fb::LaunchT &launch, const fb::PlanT &plan) {
  const fb::KernelBodyUnion &body = plan.kernels[launch.kernel]->body;
  Work work{.kind = body.AsBlockedConvolution() ? "convolution"
                                                : snakeCase(fb::EnumNameKernelBody(body.type)),
            .shape = describe(body)};
  const Sizes touched = touchedBy(body, plan.target->kind);
  for (const auto &invocation : launch.invocations)
    for (size_t i = 0; i < invocation->buffers.size(); ++i) {
      const int64_t whole = invocation->buffers[i].bytes();
      work.bytes += i < touched.size() ? std::min(whole, touched[i]) : whole;
    }
  return work;
}

Work workOf(const fb::CollectiveT &collective) {
  Work work{.kind = "collective"};
  for (const fb::Transfer &transfer : collective.transfers)
    work.bytes += std::max(transfer.source().bytes(), transfer.target().bytes());
  return work;
}

} // namespace

std::string nameOf(fb::Phase phase) { return snakeCase(fb::EnumNamePhase(phase)); }
std::string nameOf(fb::ProgramKind kind) { return snakeCase(fb::EnumNameProgramKind(kind)); }
std::string nameOf(fb::Stream stream) { return snakeCase(fb::EnumNameStream(stream)); }

std::string operationOf(const fb::CommandT &command, const fb::PlanT &plan) {
  if (const auto *launch = command.action.AsLaunch())
    return plan.kernels[launch->kernel]->name;
  if (const auto *collective = command.action.AsCollective())
    return snakeCase(fb::EnumNameCollectiveKind(collective->kind));
  return snakeCase(fb::EnumNameAction(command.action.type));
}

double arithmeticRateOf(const fb::KernelT &kernel, const DeviceModel &device) {
  auto rateOf = [&](fb::DType dtype, bool tf32) {
    return bytesOf(toDType(dtype)) == 2 ? device.half : tf32 ? device.tf32 : device.f32;
  };
  if (const auto *matmul = kernel.body.AsMatmul())
    return rateOf(matmul->dtype, matmul->tf32);
  if (const auto *convolution = kernel.body.AsConvolution())
    return rateOf(convolution->dtype, convolution->tf32);
  if (const auto *attention = kernel.body.AsAttention())
    return rateOf(attention->dtype, /*tf32=*/false);
  return device.f32;
}

Work Work::of(const fb::CommandT &command, const fb::PlanT &plan) {
  const fb::ActionUnion &action = command.action;
  if (const auto *launch = action.AsLaunch())
    return workOf(*launch, plan);
  if (const auto *collective = action.AsCollective())
    return workOf(*collective);
  if (const auto *copy = action.AsCopy())
    return {.kind = "copy", .bytes = 2 * copy->source.bytes()};
  if (const auto *swapIn = action.AsSwapIn())
    return {.kind = "offload", .bytes = swapIn->target.bytes()};
  if (const auto *swapOut = action.AsSwapOut())
    return {.kind = "offload", .bytes = swapOut->source.bytes()};
  return {};
}

} // namespace dtc
