# libdtc.so.1, which users' programs link. Like dtc-run, it holds no LLVM.
add_library(dtc_api SHARED
  compile.cpp
  errors.cpp
  ranks.cpp
  session.cpp
)
add_library(dtc::dtc ALIAS dtc_api)
set_target_properties(dtc_api PROPERTIES OUTPUT_NAME dtc EXPORT_NAME dtc SOVERSION 1
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(dtc_api PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                          $<INSTALL_INTERFACE:include>)
target_compile_features(dtc_api INTERFACE cxx_std_17)
target_link_libraries(dtc_api PRIVATE dtc_run)
# It leaves a handler to run at exit, so dlclose must keep its code.
target_link_options(dtc_api PRIVATE LINKER:-z,defs LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
