dtc_unit_test(api_test SOURCES api_test.cpp LINKS dtc::dtc dtc_support)
add_dependencies(api_test dtc)
