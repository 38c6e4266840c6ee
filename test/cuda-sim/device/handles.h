#pragma once

#include "test/cuda-sim/device/errors.h"

#include <bit>
#include <memory>
#include <unordered_map>

namespace cudasim {

/// A number that no other handle has had.
uint64_t newHandleNumber();

/// The objects behind one kind of opaque handle. A stale or foreign handle is refused.
template <typename Handle, typename Object, auto invalidStatus>
class Handles {
public:
  static Handle add(Object object) {
    auto handle = std::bit_cast<Handle>(newHandleNumber());
    objects().emplace(handle, std::make_shared<Object>(std::move(object)));
    return handle;
  }

  static std::shared_ptr<Object> share(Handle handle) {
    auto found = objects().find(handle);
    require(found != objects().end(), invalidStatus, "{} is not a live handle of its kind",
            static_cast<const void *>(handle));
    return found->second;
  }

  static Object &get(Handle handle) { return *share(handle); }

  static void remove(Handle handle) {
    share(handle);
    objects().erase(handle);
  }

private:
  /// Never destroyed, because a program may release handles while it exits.
  static auto &objects() {
    static auto *all = new std::unordered_map<Handle, std::shared_ptr<Object>>;
    return *all;
  }
};

} // namespace cudasim
