#include "formats/recipe/provenance.h"

#include "support/error.h"

#include <nlohmann/json.hpp>

namespace dtc {

using nlohmann::json;

Provenance Provenance::fromJson(std::string_view text, const std::string &path) {
  try {
    const json object = json::parse(text);
    return {object.at("written_recipe").get<std::string>(), object.at("overrides").get<Overrides>(),
            object.at("fingerprints").get<Fingerprints>()};
  } catch (const json::exception &) {
    throw InputError("{}: provenance: the plan is damaged; compile it again", path);
  }
}

std::string Provenance::toJson() const {
  const json object = {
      {"written_recipe", written}, {"overrides", overrides}, {"fingerprints", fingerprints}};
  return object.dump(-1, ' ', false, json::error_handler_t::replace);
}

} // namespace dtc
