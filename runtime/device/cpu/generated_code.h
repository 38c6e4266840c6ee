#pragma once

#include "runtime/device/cpu/kernel.h"
#include "support/file.h"
#include "support/shared_library.h"

namespace dtc::cpu {

/// A plan's shared object, loaded from memory. Messages call the plan `path`.
class GeneratedCode {
public:
  GeneratedCode(const std::vector<uint8_t> &object, const std::string &path);

  /// The kernel must not outlive this object.
  std::unique_ptr<Kernel> kernel(const fb::GeneratedT &generated) const;

private:
  std::string path_;
  /// Open for as long as the library is loaded: the loader knows a library by its path, and would
  /// answer the next file with this descriptor's number with this library.
  Descriptor file_;
  SharedLibrary library_;
};

} // namespace dtc::cpu
