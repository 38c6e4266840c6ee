dtc_unit_test(frontends_test MLIR
  SOURCES
    language_test.cpp
    project.cpp
  LINKS dtc_step)
