# The CUDA runtime needs only NVIDIA's headers to build: it loads every library with dlopen.

option(DTC_CUDA "Build the CUDA runtime and its simulator, if NVIDIA's headers are found" ON)

set(DTC_HAS_CUDA OFF)
if(DTC_CUDA)
  set(DTC_HAS_CUDA ON)
  add_library(dtc_cuda_headers INTERFACE)
  foreach(header cuda.h cublasLt.h cudnn.h cusolverDn.h nccl.h nvtx3/nvToolsExt.h)
    string(MAKE_C_IDENTIFIER DTC_FOLDER_OF_${header} folder)
    find_path(${folder} ${header} HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
              PATH_SUFFIXES include)
    if(${folder})
      target_include_directories(dtc_cuda_headers SYSTEM INTERFACE ${${folder}})
    else()
      message(STATUS "No ${header}: dtc-run will run CPU plans only")
      set(DTC_HAS_CUDA OFF)
    endif()
  endforeach()
  add_library(dtc_cudnn_frontend INTERFACE)
  target_compile_definitions(dtc_cudnn_frontend INTERFACE NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
                             CUDNN_FRONTEND_SKIP_JSON_LIB)
  # `./dev` installs it there.
  find_path(DTC_CUDNN_FRONTEND cudnn_frontend.h HINTS ${PROJECT_SOURCE_DIR}/.venv/cudnn-frontend
            PATH_SUFFIXES include)
  if(DTC_CUDNN_FRONTEND)
    target_include_directories(dtc_cudnn_frontend SYSTEM INTERFACE ${DTC_CUDNN_FRONTEND})
  elseif(DTC_HAS_CUDA)
    message(FATAL_ERROR "No cudnn_frontend.h. Build with ./dev, or name the include folder of "
            "nvidia-cudnn-frontend with -DDTC_CUDNN_FRONTEND, or pass -DDTC_CUDA=OFF")
  endif()
  find_program(DTC_PTXAS ptxas HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
endif()
