// The names of the kinds of target, as recipes and reports spell them.
#pragma once

#include "formats/plan/plan_generated.h"
#include "support/error.h"

#include <array>
#include <string_view>

namespace dtc {

inline std::string_view nameOf(fb::TargetKind kind) {
  constexpr std::array<std::string_view, 2> kNames = {"cpu", "cuda"};
  return kNames.at(static_cast<size_t>(kind));
}

inline fb::TargetKind targetKindNamed(std::string_view name) {
  for (const fb::TargetKind kind : fb::EnumValuesTargetKind())
    if (nameOf(kind) == name)
      return kind;
  throw InputError("there is no kind of target '{}'", name);
}

} // namespace dtc
