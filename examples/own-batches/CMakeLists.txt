cmake_minimum_required(VERSION 3.16)
project(own-batches LANGUAGES CXX)

if(NOT TARGET dtc::dtc)
  find_package(dtc 0.1 REQUIRED)
endif()

add_executable(own-batches main.cpp)
target_link_libraries(own-batches PRIVATE dtc::dtc)
