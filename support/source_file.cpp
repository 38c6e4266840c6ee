#include "support/source_file.h"

#include "support/error.h"
#include "support/file.h"
#include "support/text.h"

namespace dtc {

std::string readSourceFile(const std::string &path) {
  constexpr int64_t kMaxBytes = 1 << 20;
  if (const int64_t bytes = InputFile(path).size(); bytes > kMaxBytes)
    throw InputError("{}: the file has {}, but a recipe or a model's source has at most {}", path,
                     formatBytes(bytes), formatBytes(kMaxBytes));
  return readTextFile(path);
}

} // namespace dtc
