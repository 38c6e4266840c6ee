# What `cmake --install` writes. The tree finds its own parts, so it may be moved.
# The component "runtime" is all that a cluster's nodes need.

include(CMakePackageConfigHelpers)

# Not /usr/local, where bin/dtc would hide the device tree compiler.
if(CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT)
  set_property(CACHE CMAKE_INSTALL_PREFIX PROPERTY VALUE /opt/dtc)
endif()
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/check_prefix.cmake COMPONENT compiler)

# Otherwise CMake pads the built files' search paths with empty entries, which mean ".".
set_target_properties(dtc dtc-opt dtc-run dtc_api dtc_mpi PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)

# The name that no other program has.
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK dtc ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/dtc-ml SYMBOLIC)

install(TARGETS dtc-run RUNTIME DESTINATION bin COMPONENT runtime)
install(TARGETS dtc_mpi LIBRARY DESTINATION lib COMPONENT runtime)
install(TARGETS dtc_api EXPORT dtc
        LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT compiler)
install(PROGRAMS tools/slurm/train.sh DESTINATION share/dtc/slurm COMPONENT runtime)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME compiler)
install(TARGETS dtc dtc-opt RUNTIME DESTINATION bin)
install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/dtc-ml DESTINATION bin)
install(DIRECTORY models/ DESTINATION share/dtc USE_SOURCE_PERMISSIONS
        REGEX "/recipes/data$|/__pycache__$" EXCLUDE)
install(DIRECTORY examples DESTINATION share/dtc)
install(DIRECTORY docs DESTINATION share/doc/dtc)
install(FILES README.md DESTINATION share/doc/dtc)

install(DIRECTORY api/cpp/include/ DESTINATION include)
install(EXPORT dtc NAMESPACE dtc:: FILE dtc-config.cmake DESTINATION lib/cmake/dtc)
write_basic_package_version_file(dtc-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/dtc-config-version.cmake DESTINATION lib/cmake/dtc)
