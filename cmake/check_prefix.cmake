# Runs before anything is installed. Debian's device-tree-compiler owns /usr/bin/dtc.
get_filename_component(folder "${CMAKE_INSTALL_PREFIX}/bin" ABSOLUTE)
string(REGEX REPLACE "^/+" "/" folder "${folder}")
if(folder MATCHES "^(/usr)?/bin$")
  message(FATAL_ERROR "/usr/bin/dtc belongs to the device tree compiler. "
                      "Install with --prefix /opt/dtc, or use the package from ./dev package.")
elseif(folder STREQUAL "/usr/local/bin")
  message(WARNING "/usr/local/bin/dtc will hide the device tree compiler, /usr/bin/dtc. "
                  "--prefix /opt/dtc does not.")
endif()
