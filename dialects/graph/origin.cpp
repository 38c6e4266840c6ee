#include "dialects/graph/origin.h"

#include <fmt/core.h>

using namespace mlir;

namespace dtc::graph {
namespace {

OriginAttr originOf(Location location) {
  auto fused = dyn_cast<FusedLoc>(location);
  return fused ? dyn_cast_if_present<OriginAttr>(fused.getMetadata()) : nullptr;
}

} // namespace

Location makeOrigin(Location source, Phase phase, ScopeAttr scope) {
  MLIRContext *context = source.getContext();
  return FusedLoc::get(context, {source}, OriginAttr::get(context, phase, scope));
}

Location withPhase(Location location, Phase phase) {
  Location source = originOf(location) ? cast<FusedLoc>(location).getLocations().front() : location;
  return makeOrigin(source, phase, scopeOf(location));
}

Phase phaseOf(Location location) {
  OriginAttr origin = originOf(location);
  return origin ? origin.getPhase() : Phase::Forward;
}

ScopeAttr scopeOf(Location location) {
  OriginAttr origin = originOf(location);
  return origin ? origin.getScope() : nullptr;
}

std::string sourceOf(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return {};
  return fmt::format("{}:{}:{}", place.getFilename().str(), place.getLine(), place.getColumn());
}

} // namespace dtc::graph
