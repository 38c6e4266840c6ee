#include "report/cost/loader_bytes.h"

#include "formats/plan/shard.h"
#include "formats/recipe/data_options.h"

namespace dtc {

int64_t loaderBytes(const Recipe::Data &data, const fb::PlanT &plan) {
  // A file and its pixels, for images of up to about a million.
  constexpr int64_t kDecoderBytes = 4 << 20;
  // Mixup's pair, their mixture, and one on its way through the transforms.
  constexpr int64_t kExamplesPerWorker = 4;
  const Mesh mesh = Mesh::of(plan);
  int64_t bytes = 0;
  for (const auto &program : plan.programs) {
    if (program->kind == fb::ProgramKind::Init)
      continue;
    int64_t perWorker = data.options->decodesImages ? kDecoderBytes : 0;
    for (const auto &input : program->inputs) {
      bytes += data.options->prefetch * spanOf(*input, mesh).bytes();
      perWorker += kExamplesPerWorker * specOf(*input).bytes() / input->shape[0];
    }
    bytes += data.options->workers * perWorker;
  }
  return bytes;
}

} // namespace dtc
