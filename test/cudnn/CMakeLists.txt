# Gives plans to NVIDIA's real cuDNN, on a machine with no GPU. Never installed.

add_executable(cudnn-check main.cpp)
target_link_libraries(cudnn-check PRIVATE dtc_cuda_device dtc_cuda_headers nlohmann_json::nlohmann_json)
set_target_properties(cudnn-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/unit/bin)
add_dependencies(cudnn-check cuda-sim)
