# `./dev sanitize` and `./dev fuzz` keep such builds in build/address and build/thread.

set(DTC_SANITIZE "" CACHE STRING "address (with UBSan, and ready for libFuzzer) or thread")

if(DTC_SANITIZE STREQUAL "address")
  # Functions and objects from libraries that were not built this way lack what these two check.
  set(flags -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=function,vptr
            -fno-sanitize-recover=all)
elseif(DTC_SANITIZE STREQUAL "thread")
  set(flags -fsanitize=thread)
elseif(DTC_SANITIZE)
  message(FATAL_ERROR "DTC_SANITIZE is address or thread, not ${DTC_SANITIZE}")
endif()
if(DTC_SANITIZE)
  # Optimising instrumented code takes longer than the tests would gain.
  add_compile_options(${flags} -O0 -gline-tables-only)
  add_link_options(${flags})
endif()
