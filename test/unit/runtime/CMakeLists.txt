add_library(dtc_thread_ranks STATIC thread_ranks.cpp)
target_link_libraries(dtc_thread_ranks PUBLIC dtc_comm Threads::Threads)
