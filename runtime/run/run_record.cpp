#include "runtime/run/run_record.h"

#include "support/error.h"
#include "support/file.h"

#include <filesystem>
#include <nlohmann/json.hpp>

namespace dtc {

using nlohmann::json;

std::optional<RunRecord> RunRecord::read(const std::string &run) {
  const std::string path = std::filesystem::path(run) / kFile;
  if (std::error_code ignored; !std::filesystem::exists(path, ignored))
    return std::nullopt;
  const std::string text = readTextFile(path);
  try {
    const json object = json::parse(text);
    return RunRecord{object.at("id").get<std::string>(), Provenance::fromJson(text, path),
                     object.at("compiled_recipe").get<std::string>(),
                     object.at("has_saved").get<bool>(), object.at("awaits_mending").get<bool>()};
  } catch (const std::exception &) {
    throw InputError("{}: the file is damaged; restore it, or remove it and repeat the run's "
                     "overrides with --set",
                     path);
  }
}

void RunRecord::write(const std::string &run) const {
  json object = json::parse(provenance.toJson());
  object.update({{"id", id},
                 {"compiled_recipe", compiled},
                 {"has_saved", hasSaved},
                 {"awaits_mending", awaitsMending}});
  writeFileAtomically(std::filesystem::path(run) / kFile,
                      object.dump(2, ' ', false, json::error_handler_t::replace) + "\n");
}

} // namespace dtc
