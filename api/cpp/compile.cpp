#include "api/cpp/errors.h"
#include "runtime/launch/compiler_process.h"
#include "support/error.h"
#include "support/versions.h"

namespace dtc {

std::string v1::version() { return releaseVersion(); }

void v1::compile(const std::string &recipe, const std::string &plan,
                 const std::vector<std::string> &overrides) {
  api::translatingErrors([&] {
    if (recipe.empty() || plan.empty())
      throw InputError("dtc::compile: the path of the {} is empty",
                       plan.empty() ? "plan" : "recipe");
    CompilerCall{recipe, plan, overrides}.run();
  });
}

} // namespace dtc
