dtc_unit_test(driver_test SOURCES driver_test.cpp LINKS dtc_driver dtc_run)
