# MLIR, and helpers for the targets that use it. Nothing that dtc-run links may call them.

find_program(LLVM_CONFIG llvm-config-22 REQUIRED)
execute_process(COMMAND ${LLVM_CONFIG} --prefix
                OUTPUT_VARIABLE LLVM_PREFIX OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(MLIR REQUIRED CONFIG HINTS ${LLVM_PREFIX}/lib/cmake/mlir)
find_package(LLD REQUIRED CONFIG HINTS ${LLVM_PREFIX}/lib/cmake/lld)
find_program(MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_PREFIX}/bin NO_DEFAULT_PATH REQUIRED)

# Compiler code spends its time inside the MLIR and LLVM libraries, so -O1 costs nothing at run time.
add_library(dtc_mlir INTERFACE)
target_include_directories(dtc_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_compile_options(dtc_mlir INTERFACE -O1 -Wno-unused-parameter)
# Programs can share the precompiled header of the libraries only if they are compiled alike.
target_compile_options(dtc_mlir INTERFACE $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-fPIC>)
target_link_libraries(dtc_mlir INTERFACE MLIR LLVM fmt::fmt)

file(CONFIGURE OUTPUT mlir_pch.cpp CONTENT "")
add_library(dtc_mlir_pch OBJECT ${PROJECT_BINARY_DIR}/mlir_pch.cpp)
target_link_libraries(dtc_mlir_pch PRIVATE dtc_mlir)
target_precompile_headers(dtc_mlir_pch PRIVATE ${CMAKE_CURRENT_LIST_DIR}/mlir_pch.h)
add_dependencies(dtc_mlir_pch dtc_graph_generated dtc_graph_base_generated)

# dtc_mlir_library(NAME SOURCES file... [LINKS target...] [DEPENDS tablegen-target...])
function(dtc_mlir_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS;DEPENDS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC dtc_mlir ${ARG_LINKS})
  target_precompile_headers(${name} REUSE_FROM dtc_mlir_pch)
  if(ARG_DEPENDS)
    add_dependencies(${name} ${ARG_DEPENDS})
  endif()
endfunction()

# The same for a folder of the compiler that declares passes in its passes.td.
function(dtc_pass_library name)
  dtc_tablegen(${name}_generated passes.td "passes.h.inc -gen-pass-decls")
  dtc_mlir_library(${name} ${ARGN} DEPENDS ${name}_generated)
endfunction()

# dtc_tablegen(TARGET FILE.td "OUTPUT FLAG..."...): one quoted argument for each generated file.
function(dtc_tablegen target source)
  set(outputs)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  foreach(job IN LISTS ARGN)
    separate_arguments(flags UNIX_COMMAND ${job})
    list(POP_FRONT flags output)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${output})
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${MLIR_TBLGEN} ${flags} ${includes} -I${PROJECT_SOURCE_DIR} --write-if-changed
              ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${output} -d ${output}.d
      DEPENDS ${source}
      DEPFILE ${output}.d)
    list(APPEND outputs ${output})
  endforeach()
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()
