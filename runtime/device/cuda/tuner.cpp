#include "runtime/device/cuda/tuner.h"

#include "support/checksum.h"
#include "support/file.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>

namespace dtc::cuda {
namespace {

namespace fs = std::filesystem;

/// Where the choice for `key` is kept; empty if the user has no cache.
fs::path cacheFileOf(const std::string &key) {
  const char *cache = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
  const fs::path folder = cache && *cache ? fs::path(cache)
                          : home && *home ? fs::path(home) / ".cache"
                                          : fs::path();
  if (folder.empty())
    return {};
  return folder / "dtc" / "algorithms" /
         fmt::format("{:016x}", checksumOf(key.data(), std::ssize(key)));
}

/// A cache that cannot be written costs only the time to choose again.
void tryToKeep(const fs::path &file, const std::string &contents) {
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  try {
    writeFileAtomically(file, contents);
  } catch (const std::runtime_error &) { // NOLINT(bugprone-empty-catch)
  }
}

/// Random halves that are floats of moderate size as bf16, as f16, and in pairs as f32. Their
/// number is prime, so that the rows of a matrix filled with them differ.
std::vector<uint16_t> makeNoise() {
  std::vector<uint16_t> noise(65521);
  std::minstd_rand random; // NOLINT(bugprone-random-generator-seed): every run gets the same.
  for (uint16_t &half : noise)
    half = 0x3C00 | (random() >> 8 & 0x83FF);
  return noise;
}

} // namespace

size_t Tuner::choose(const Trial &trial) {
  const std::string key =
      fmt::format("{}; {} candidates on {}{}", trial.description, trial.candidates, gpu_.name(),
                  isDeterministic_ ? ", with equal bits" : "");
  size_t chosen = 0;
  if (ranks_.rank() == 0 && trial.candidates > 1) {
    const fs::path file = cacheFileOf(key);
    if (!(std::ifstream(file) >> chosen) || chosen >= trial.candidates) {
      chosen = findFastest(trial);
      if (!file.empty())
        tryToKeep(file, fmt::format("{} {}\n", chosen, key));
    }
  }
  // The choice means nothing for another kind of GPU.
  const std::string first = ranks_.gather(fmt::format("{} {}", chosen, key)).front();
  return first.ends_with(key) ? std::stoul(first) : 0;
}

size_t Tuner::findFastest(const Trial &trial) {
  // The candidates take turns, because the GPU's clock is still rising at first.
  constexpr int kRounds = 3;
  // A smaller gain may be noise.
  constexpr float kWorthwhile = 0.98F;
  fillWithNoise(trial);
  std::vector<float> times(trial.candidates, std::numeric_limits<float>::infinity());
  for (int round = 0; round < kRounds; ++round)
    for (size_t candidate = 0; candidate < trial.candidates; ++candidate)
      times[candidate] = std::min(times[candidate], millisecondsOf(trial, candidate));

  std::vector<size_t> order(trial.candidates);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t candidate) { return times[candidate]; });
  std::optional<uint64_t> expected;
  for (const size_t candidate : order) {
    if (times[candidate] >= kWorthwhile * times[0])
      break;
    if (isDeterministic_ && !expected)
      expected = checksumOfResults(trial, 0);
    if (!expected || checksumOfResults(trial, candidate) == *expected)
      return candidate;
  }
  return 0;
}

float Tuner::millisecondsOf(const Trial &trial, size_t candidate) {
  constexpr int kRuns = 2;
  const Event start(CU_EVENT_DEFAULT), end(CU_EVENT_DEFAULT);
  // This run loads the kernel, and keeps the GPU busy while the host issues the others.
  trial.run(candidate, streams_.compute());
  start.recordOn(streams_.compute());
  for (int run = 0; run < kRuns; ++run)
    trial.run(candidate, streams_.compute());
  end.recordOn(streams_.compute());
  streams_.await(end);
  float milliseconds = 0;
  driver().elapsedTime(&milliseconds, start, end);
  return milliseconds / kRuns;
}

uint64_t Tuner::checksumOfResults(const Trial &trial, size_t candidate) {
  constexpr int64_t kBlockBytes = 4 << 20;
  // Again, since an output may have overwritten an input.
  fillWithNoise(trial);
  trial.run(candidate, streams_.compute());
  Checksum checksum;
  std::vector<std::byte> block;
  for (const fb::Buffer &output : trial.buffers.last(trial.outputs))
    for (int64_t done = 0; done < output.bytes(); done += kBlockBytes) {
      block.resize(std::min(kBlockBytes, output.bytes() - done));
      download(startOf(output) + done, block);
      checksum.add(block.data(), std::ssize(block));
    }
  return checksum.value();
}

bool Tuner::passesNanOn(const Trial &trial) {
  for (const fb::Buffer &buffer : trial.buffers)
    driver().cuMemsetD8Async(startOf(buffer), 0xFF, buffer.bytes(), streams_.compute());
  trial.run(0, streams_.compute());
  uint16_t first = 0;
  download(startOf(trial.buffers.back()), std::as_writable_bytes(std::span(&first, 1)));
  return first != 0;
}

void Tuner::fillWithNoise(const Trial &trial) {
  static const std::vector<uint16_t> kNoise = makeNoise();
  for (const fb::Buffer &buffer : trial.buffers) {
    const CUdeviceptr start = startOf(buffer);
    int64_t done = std::min<int64_t>(buffer.bytes(), std::span(kNoise).size_bytes());
    streams_.drain();
    driver().cuMemcpyHtoDAsync(start, kNoise.data(), done, streams_.compute());
    for (; done < buffer.bytes(); done *= 2)
      driver().cuMemcpyDtoDAsync(start + done, start, std::min(done, buffer.bytes() - done),
                                 streams_.compute());
  }
}

CUdeviceptr Tuner::startOf(const fb::Buffer &buffer) const {
  return addressOf(gpu_.arena() + buffer.offset());
}

void Tuner::download(CUdeviceptr source, std::span<std::byte> target) {
  streams_.drain();
  driver().cuMemcpyDtoHAsync(target.data(), source, target.size(), streams_.compute());
  streams_.drain();
}

} // namespace dtc::cuda
