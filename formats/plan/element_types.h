// Conversions between dtc::DType and the other enumerations of element types.
#pragma once

#include "formats/plan/plan_generated.h"
#include "support/tensor_spec.h"

namespace dtc {

/// Gives the element type of the same name. It does not compile if `From` has a type that is not
/// listed here, or if either enumeration lacks one that is. A number that names no type stays so.
template <typename To, typename From>
constexpr To convertElementType(From type) {
#pragma clang diagnostic push
#pragma clang diagnostic error "-Wswitch"
  switch (type) {
  case From::Bool:
    return To::Bool;
  case From::U8:
    return To::U8;
  case From::I8:
    return To::I8;
  case From::I16:
    return To::I16;
  case From::I32:
    return To::I32;
  case From::I64:
    return To::I64;
  case From::F16:
    return To::F16;
  case From::BF16:
    return To::BF16;
  case From::F32:
    return To::F32;
  case From::F64:
    return To::F64;
  }
#pragma clang diagnostic pop
  return static_cast<To>(type);
}

inline DType toDType(fb::DType type) { return convertElementType<DType>(type); }
inline fb::DType toPlanType(DType type) { return convertElementType<fb::DType>(type); }

} // namespace dtc
