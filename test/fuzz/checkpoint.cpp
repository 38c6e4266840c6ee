// A checkpoint: its manifest, two files of tensors and one of frozen weights. Its weights are
// exported.
#include "runtime/checkpoint/export.h"
#include "support/checksum.h"
#include "test/fuzz/harness.h"

#include <nlohmann/json.hpp>

namespace dtc::fuzz {
namespace {

std::string digitsOf(std::string_view bytes) {
  return fmt::format("{:016x}", checksumOf(bytes.data(), std::ssize(bytes)));
}

} // namespace

void tryInput(std::string_view input) {
  const std::string folder = "run/checkpoints/step-00000002/";
  const std::vector<std::string_view> parts = split(input, 4);
  writeFile("frozen.safetensors", parts[3]);
  std::string text(parts[0]);
  // Checksums would stop nearly every change at the door.
  constexpr ptrdiff_t kMostBrackets = 2000;
  if (std::ranges::count(text, '[') + std::ranges::count(text, '{') < kMostBrackets) {
    nlohmann::json manifest = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (manifest.is_object() && manifest["files"].is_object()) {
      for (const int rank : {0, 1}) {
        const std::string name = fmt::format("rank-{:05}.safetensors", rank);
        const std::string_view bytes = parts[1 + rank];
        writeFile(folder + name, bytes);
        manifest["files"][name] = {{"bytes", bytes.size()}, {"xxh3", digitsOf(bytes)}};
      }
      manifest.erase("xxh3");
      manifest["xxh3"] = digitsOf(manifest.dump());
      text = manifest.dump();
    }
  }
  writeFile(folder + "manifest.json", text);
  exportWeights({.source = pathOf("run"), .output = pathOf("out"), .frozenFolder = pathOf("")});
}

} // namespace dtc::fuzz
