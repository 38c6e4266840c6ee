#pragma once

#include "support/error.h"

namespace dtc::data {

/// A fault in one part of the data, which `data.on_damage` may skip. A parser gives only the cause;
/// whoever knows the file and the position throws it again with those in front.
class Damage : public InputError {
public:
  using InputError::InputError;
};

} // namespace dtc::data
