#include "runtime/train/provenance.h"

#include <filesystem>
#include <nlohmann/json.hpp>

namespace dtc {
namespace {

using nlohmann::json;

json asJson(const Provenance &provenance) {
  return {{"written_recipe", provenance.written},
          {"overrides", provenance.overrides},
          {"fingerprints", provenance.fingerprints}};
}

Provenance provenanceIn(const json &object) {
  return {object.at("written_recipe").get<std::string>(), object.at("overrides").get<Overrides>(),
          object.at("fingerprints").get<Fingerprints>()};
}

std::string textOf(const json &object, int indent) {
  return object.dump(indent, ' ', false, json::error_handler_t::replace);
}

} // namespace

Provenance Provenance::of(const fb::PlanT &plan, const std::string &path) {
  if (plan.provenance.empty())
    return {.written = plan.recipe};
  try {
    return provenanceIn(json::parse(plan.provenance));
  } catch (const json::exception &) {
    throw InputError("{}: provenance: the plan is damaged; compile it again", path);
  }
}

std::string Provenance::toJson() const { return textOf(asJson(*this), /*indent=*/-1); }

std::optional<RunRecord> RunRecord::read(const std::string &run) {
  const std::string path = std::filesystem::path(run) / kFile;
  if (std::error_code ignored; !std::filesystem::exists(path, ignored))
    return std::nullopt;
  try {
    const json object = json::parse(readTextFile(path));
    return RunRecord{object.at("id").get<std::string>(), provenanceIn(object),
                     object.at("compiled_recipe").get<std::string>(),
                     object.at("has_saved").get<bool>(), object.at("awaits_mending").get<bool>()};
  } catch (const json::exception &) {
    throw InputError("{}: the file is damaged; restore it, or remove it and repeat the run's "
                     "overrides with --set",
                     path);
  }
}

void RunRecord::write(const std::string &run) const {
  json object = asJson(provenance);
  object.update({{"id", id},
                 {"compiled_recipe", compiled},
                 {"has_saved", hasSaved},
                 {"awaits_mending", awaitsMending}});
  writeFileAtomically(std::filesystem::path(run) / kFile, textOf(object, /*indent=*/2) + "\n");
}

} // namespace dtc
