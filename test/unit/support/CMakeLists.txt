dtc_unit_test(support_test SOURCES support_test.cpp LINKS dtc_weights)
