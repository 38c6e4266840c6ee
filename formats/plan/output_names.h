// The names of a program's outputs that mean something to the training loop.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace dtc {

/// In evaluation, "rows/TYPE/NAME" is a model's tensor that has a row for each example. Outputs are
/// floats, so TYPE says what the model made: "rows/i64/prediction".
constexpr std::string_view kRowsPrefix = "rows/";
/// In training, these come before a message, which applies to a step whose output is not 0. In it
/// "{}" stands for that value, and "{a|b|c}" for the choice that it numbers, from 1.
constexpr std::string_view kWarningPrefix = "warning/";
constexpr std::string_view kFailurePrefix = "failure/";

/// Whether a model's metric may not have this name, because the loop or its logs use it.
inline bool isReservedName(std::string_view name) {
  constexpr std::array kKeys = {
      "split",         "step",          "epoch",         "examples",        "lr",
      "grad_norm",     "loss_scale",    "skipped",       "step_ms",         "data_ms",
      "windowed_loss", "smoothed_loss", "lifetime_loss", "fractional_epoch"};
  constexpr std::array<std::string_view, 7> kPrefixes = {
      kRowsPrefix, kWarningPrefix,    kFailurePrefix, "optimizer.",
      "schedule.", "preconditioner.", "train."};
  return std::ranges::count(kKeys, name) > 0 ||
         std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

} // namespace dtc
