# Compilers, standards and warnings. Sets WARPTAPE_HAS_CUDA.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

set(WARPTAPE_HAS_CUDA OFF)
if(WARPTAPE_CUDA)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
    set(WARPTAPE_HAS_CUDA ON)
    if(NOT CMAKE_CUDA_COMPILER)
      set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "")
    endif()
    # Newer cards compile the PTX when the program starts.
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      set(CMAKE_CUDA_ARCHITECTURES 75-virtual 90 CACHE STRING "")
    endif()
    enable_language(CUDA)
  endif()
endif()
if(NOT WARPTAPE_HAS_CUDA)
  message(STATUS "Warptape: building for the CPU only, with no CUDA toolkit (12 or newer)")
endif()

set(warnings -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # It finds fault with libstdc++ 12's own stable_sort.
  list(APPEND warnings -Wno-deprecated-declarations)
  # RapidJSON 1.1.0 has a member that is never used and does not compile.
  list(APPEND warnings -fdelayed-template-parsing -Wno-unknown-warning-option -Wno-delayed-template-parsing-in-cxx20)
elseif(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 sees overlapping copies in std::string that are not there.
  list(APPEND warnings -Wno-restrict)
endif()
if(WARPTAPE_WERROR)
  list(APPEND warnings -Werror)
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()
# Traces then show source files relative to the repository.
list(APPEND warnings -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
list(JOIN warnings "," nvcc_warnings)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>" "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${nvcc_warnings}>")

if(WARPTAPE_SANITIZE)
  add_compile_options(-fsanitize=${WARPTAPE_SANITIZE} -fno-sanitize-recover=all)
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/sanitizer-ignore.txt>)
  add_link_options(-fsanitize=${WARPTAPE_SANITIZE})
endif()

# CMake before 3.25.2 has no CUDA_STANDARD 20. Other .cu files keep nvcc's default, C++17, as a user's would.
function(warptape_cuda_20 target)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
endfunction()

# Adds .cu files to a target. CMake before 3.31 leaves them out of a unity build, though their headers cost the most.
function(warptape_cuda_sources target)
  set(sources ${ARGN})
  if(CMAKE_UNITY_BUILD)
    list(TRANSFORM sources REPLACE "(.+)" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\1\"\n")
    string(JOIN "" includes ${sources})
    set(sources ${CMAKE_CURRENT_BINARY_DIR}/${target}.cu)
    file(CONFIGURE OUTPUT ${sources} CONTENT "${includes}")
  endif()
  target_sources(${target} PRIVATE ${sources})
endfunction()
