#include "runtime/data/image/steps.h"

#include "runtime/data/damage.h"
#include "runtime/data/image/rand_augment.h"

#include <cmath>

namespace dtc::data {
namespace {

using namespace transform;

Extent resized(const Resize &step, Extent size) {
  if (!step.shorterSide)
    return step.size;
  const int64_t side = step.size.height, shorter = std::min(size.height, size.width);
  const int64_t height = side * size.height / shorter, width = side * size.width / shorter;
  if (height * width > kMaxPixels)
    throw Damage("an image of {} x {} pixels is too narrow to resize", size.height, size.width);
  return {static_cast<int>(height), static_cast<int>(width)};
}

/// Rounds as Python does, with ties to even.
int rounded(double value) { return static_cast<int>(std::nearbyint(value)); }

/// Where a crop of `part` starts in the middle of `whole`. Padding has its odd pixel at the end.
int centered(int whole, int part) {
  return part > whole ? -((part - whole) / 2) : rounded((whole - part) / 2.0);
}

/// The crop of Inception: a random area and aspect ratio, or after ten misfits the middle.
Box drawBox(const RandomResizedCrop &step, Extent image, Random &random) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        1.0 * image.height * image.width * random.uniform(step.scale[0], step.scale[1]);
    const double ratio = std::exp(random.uniform(std::log(step.ratio[0]), std::log(step.ratio[1])));
    const double height = std::nearbyint(std::sqrt(area / ratio));
    const double width = std::nearbyint(std::sqrt(area * ratio));
    if (height < 1 || height > image.height || width < 1 || width > image.width)
      continue;
    Box box{.size = {rounded(height), rounded(width)}};
    box.top = static_cast<int>(random.below(image.height - box.size.height + 1));
    box.left = static_cast<int>(random.below(image.width - box.size.width + 1));
    return box;
  }
  auto side = [](double wanted, int most) { return rounded(std::clamp(wanted, 1.0, 1.0 * most)); };
  const Extent size{side(image.width / step.ratio[0], image.height),
                    side(image.height * step.ratio[1], image.width)};
  return {(image.height - size.height) / 2, (image.width - size.width) / 2, size};
}

struct Applier {
  void operator()(const Resize &step) {
    picture.resize(resized(step, picture.size()), step.interpolation);
  }

  void operator()(const CenterCrop &step) {
    const Extent image = picture.size();
    picture.crop({centered(image.height, step.size.height), centered(image.width, step.size.width),
                  step.size});
  }

  /// An image that is too small even with its padding lands somewhere inside the crop.
  void operator()(const RandomCrop &step) {
    auto draw = [&](int whole, int part) {
      const int slack = whole + 2 * step.padding - part;
      return std::min(slack, 0) + static_cast<int>(random.below(std::abs(slack) + 1)) -
             step.padding;
    };
    const Extent image = picture.size();
    picture.crop(
        {draw(image.height, step.size.height), draw(image.width, step.size.width), step.size});
  }

  void operator()(const RandomResizedCrop &step) {
    picture.crop(drawBox(step, picture.size(), random));
    picture.resize(step.size, step.interpolation);
  }

  void operator()(const Flip &step) {
    if (random.chance(step.probability))
      picture.flip();
  }

  void operator()(const Normalize &step) { picture.normalize(step); }
  void operator()(const RandAugment &step) { randAugment(step, random, picture.bytes()); }

  Picture &picture;
  Random random;
};

} // namespace

std::optional<Extent> sizeAfter(std::span<const ImageStep> steps, std::optional<Extent> size) {
  for (const ImageStep &step : steps) {
    if (const auto *resize = std::get_if<Resize>(&step); resize && resize->shorterSide) {
      if (size)
        size = resized(*resize, *size);
      continue;
    }
    std::visit(
        [&](const auto &any) {
          if constexpr (requires { any.size; })
            size = any.size;
        },
        step);
  }
  return size;
}

Extent transformImage(std::span<const ImageStep> steps, const Random &random, Picture &picture,
                      Extent expected, std::span<float> planes) {
  const Normalize *last = steps.empty() ? nullptr : std::get_if<Normalize>(&steps.back());
  for (size_t i = 0; i < steps.size() - (last ? 1 : 0); ++i)
    std::visit(Applier{picture, random.fork(i)}, steps[i]);
  if (picture.size() == expected)
    picture.writePlanes(last, planes);
  return picture.size();
}

} // namespace dtc::data
