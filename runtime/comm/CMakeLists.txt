find_package(MPI REQUIRED COMPONENTS C)

add_library(dtc_mpi MODULE mpi_window.cpp mpi_world.cpp shared_window.cpp)
target_compile_definitions(dtc_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(dtc_mpi PRIVATE MPI::MPI_C)

add_library(dtc_comm STATIC
  group.cpp
  host_collectives.cpp
  local_world.cpp
  reduce.cpp
  shared_window.cpp
  timeout.cpp
  world.cpp
)
target_compile_definitions(dtc_comm PRIVATE DTC_MPI_PLUGIN="$<TARGET_FILE_NAME:dtc_mpi>")
target_link_libraries(dtc_comm PUBLIC dtc_plan Threads::Threads)
add_dependencies(dtc_comm dtc_mpi)
