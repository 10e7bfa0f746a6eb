# Compilers, standards and warnings.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ${PROJECT_IS_TOP_LEVEL})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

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
