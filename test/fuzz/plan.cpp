// A plan, which is loaded and inspected. It never runs: its machine code is trusted.
#include "formats/plan/plan_file.h"
#include "report/inspect.h"
#include "report/page/page.h"
#include "support/checksum.h"
#include "test/fuzz/harness.h"

#include <array>
#include <cstring>

void dtc::fuzz::tryInput(std::string_view input) {
  // The header ends with the length and the checksum of the rest.
  constexpr size_t kHeaderBytes = 32;
  std::string file(input);
  if (file.size() > kHeaderBytes) {
    const std::string_view body = input.substr(kHeaderBytes);
    const std::array<uint64_t, 2> seal = {body.size(), checksumOf(body.data(), std::ssize(body))};
    std::memcpy(&file[kHeaderBytes - sizeof seal], seal.data(), sizeof seal);
  }
  const std::string path = writeFile("job.plan", file);
  readRecipeInPlan(path);
  recipeOfOlderPlan(path);
  const fb::PlanT plan = readPlan(path);
  inspectAsText(plan);
  inspectAsJson(plan);
  inspectAsHtml(plan, path);
}
