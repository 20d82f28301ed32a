# Finds nvcc and enables CUDA. Sets `cuda_architectures` for CMake and `architecture_names` for people.
set(JAXPAD_CUDA_ARCHITECTURES "" CACHE STRING
    "GPUs to build for: empty for all, \"native\" for this machine's, or numbers such as \"80;90\"")

function(fail_without_cuda reason)
  message(FATAL_ERROR "jaxpad cannot build its CUDA kernels: ${reason}\n"
                      "To build without them, set JAXPAD_CUDA=OFF in the environment.")
endfunction()

set(nvcc "${CMAKE_CUDA_COMPILER}")
if(NOT nvcc)
  set(nvcc "$ENV{CUDACXX}")
endif()

# Unless told otherwise, build what this machine's driver can run. CUDA 13 needs release 580.
set(major "$ENV{JAXPAD_CUDA_VERSION}")
if(NOT major MATCHES "^(12|13)?$")
  fail_without_cuda("JAXPAD_CUDA_VERSION must be 12 or 13, not \"${major}\".")
elseif(NOT major AND NOT nvcc)
  execute_process(COMMAND nvidia-smi --query-gpu=driver_version --format=csv,noheader
                  OUTPUT_VARIABLE driver ERROR_QUIET)
  set(major 13)
  if(driver MATCHES "^[0-9]+" AND CMAKE_MATCH_0 LESS 580)
    set(major 12)
    set(why "the driver, ${CMAKE_MATCH_0}, is older than the 580 that CUDA 13 needs, and ")
  endif()
endif()
function(has_major result candidate)
  execute_process(COMMAND "${candidate}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
  if(major AND NOT banner MATCHES "release ${major}[.]")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*sys.path, sep=';', end='')"
                OUTPUT_VARIABLE wheel_dirs COMMAND_ERROR_IS_FATAL ANY)
list(TRANSFORM wheel_dirs APPEND /nvidia/cu13/bin)
if(NOT nvcc)
  set(nvcc nvcc)
endif()
find_program(found_nvcc "${nvcc}" HINTS ${wheel_dirs} NO_CACHE VALIDATOR has_major
             PATHS /usr/local/cuda/bin /usr/local/cuda-${major}/bin)
if(NOT found_nvcc)
  fail_without_cuda("${why}there is no ${nvcc} for CUDA ${major}. Name one in CUDACXX. PyPI has \
none for CUDA 12: install NVIDIA's toolkit, or `conda install -c conda-forge cuda-nvcc=12.9`.")
endif()
set(nvcc "${found_nvcc}")

# NVIDIA's wheels keep their libraries in lib, and nvcc looks in lib64.
cmake_path(GET nvcc PARENT_PATH nvcc_dir)
if(EXISTS "${nvcc_dir}/../lib/libcudart_static.a")
  set(library_flag "-L${nvcc_dir}/../lib")
endif()

# Each major version's machine code serves its later minor versions.
string(REGEX REPLACE "[, ]+" ";" numbers "${JAXPAD_CUDA_ARCHITECTURES}")
if(numbers STREQUAL "")
  # Those that this nvcc knows: sm_100 and sm_120 came with CUDA 12.8, and sm_110 with 13.0.
  execute_process(COMMAND "${nvcc}" --list-gpu-code OUTPUT_VARIABLE known)
  string(REGEX MATCHALL "[0-9]+" numbers "${known}")
  list(FILTER numbers INCLUDE REGEX "^(75|80|90|100|110|120)$")
elseif(numbers STREQUAL "native")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capabilities RESULT_VARIABLE failed ERROR_QUIET)
  string(REPLACE "." "" capabilities "${capabilities}")
  string(REGEX MATCHALL "[0-9]+" numbers "${capabilities}")
  if(failed OR NOT numbers)
    fail_without_cuda("JAXPAD_CUDA_ARCHITECTURES is \"native\", but nvidia-smi finds no GPU.")
  endif()
elseif(NOT numbers MATCHES "^[0-9]+(;[0-9]+)*$")
  fail_without_cuda("JAXPAD_CUDA_ARCHITECTURES must be empty, \"native\" or numbers such as 90.")
endif()
list(REMOVE_DUPLICATES numbers)
list(SORT numbers COMPARE NATURAL)
list(GET numbers -1 newest)
list(TRANSFORM numbers APPEND -real OUTPUT_VARIABLE cuda_architectures)
list(TRANSFORM numbers PREPEND sm_ OUTPUT_VARIABLE architecture_names)
if(JAXPAD_CUDA_ARCHITECTURES STREQUAL "")
  list(APPEND cuda_architectures ${newest}-virtual)
  list(APPEND architecture_names compute_${newest})
endif()
list(JOIN architecture_names " " architecture_names)

# enable_language() cannot be made to fail with our own message, so try the compiler first.
set(trial "${CMAKE_CURRENT_BINARY_DIR}/trial")
file(WRITE "${trial}.cu" "__global__ void kernel() {}\nint main() { kernel<<<1, 1>>>(); }\n")
if(CMAKE_CUDA_HOST_COMPILER OR DEFINED ENV{CUDAHOSTCXX})
  set(host_compiler "$ENV{CUDAHOSTCXX}")
  if(NOT host_compiler)
    set(host_compiler "${CMAKE_CUDA_HOST_COMPILER}")
  endif()
else()
  set(host_compiler "${CMAKE_CXX_COMPILER}")
  set(CMAKE_CUDA_HOST_COMPILER "${host_compiler}")
endif()
separate_arguments(user_flags NATIVE_COMMAND "${CMAKE_CUDA_FLAGS} $ENV{CUDAFLAGS}")
execute_process(
  COMMAND "${nvcc}" -ccbin "${host_compiler}" -std=c++20 -arch=sm_${newest} ${user_flags}
          ${library_flag} "${trial}.cu" -o "${trial}"
  RESULT_VARIABLE failed OUTPUT_VARIABLE complaint ERROR_VARIABLE complaint)
if(failed)
  fail_without_cuda("${nvcc} cannot build a trial kernel for sm_${newest} (${failed}).\n${complaint}")
endif()

set(CMAKE_CUDA_COMPILER "${nvcc}")
set(CMAKE_CUDA_ARCHITECTURES ${newest}-real)
string(STRIP "${CMAKE_CUDA_FLAGS} $ENV{CUDAFLAGS} ${library_flag}" CMAKE_CUDA_FLAGS)
enable_language(CUDA)
