// A .pt2 file, which is read and imported. Changing the length of an entry would spoil the zip
// file, so an input that does not begin like one lists names and contents, which are packed here.
#include "test/fuzz/harness.h"
#include "test/fuzz/import.h"

#include <zip.h>

namespace dtc::fuzz {
namespace {

void pack(std::string_view input, const std::string &path) {
  zip_t *archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  while (!input.empty()) {
    const std::vector<std::string_view> parts = split(input, 3);
    zip_source_t *source = zip_source_buffer(archive, parts[1].data(), parts[1].size(), 0);
    const zip_int64_t index = zip_file_add(archive, std::string(parts[0]).c_str(), source, 0);
    if (index < 0)
      zip_source_free(source);
    else
      zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
    input = parts[2];
  }
  if (zip_close(archive) != 0)
    zip_discard(archive);
}

} // namespace

void tryInput(std::string_view input) {
  if (input.starts_with("PK"))
    writeFile("model.pt2", input);
  else
    pack(input, pathOf("model.pt2"));
  static const Recipe recipe = recipeOf("model.source = 'model.pt2'\ndata.batch_size = 12");
  importWholeStep(recipe);
}

} // namespace dtc::fuzz
