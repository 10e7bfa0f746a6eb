# Compiled libraries are linked statically, so that a program built on one machine runs on another.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(CLI11 2 REQUIRED)
find_path(WARPTAPE_PROTOZERO_INCLUDE protozero/pbf_writer.hpp REQUIRED)
find_path(WARPTAPE_XXHASH_INCLUDE xxhash.h REQUIRED)
find_library(WARPTAPE_ZSTD NAMES libzstd.a zstd REQUIRED)
find_library(WARPTAPE_ZLIB NAMES libz.a z REQUIRED)
find_library(WARPTAPE_DEFLATE NAMES libdeflate.a deflate REQUIRED)
find_library(WARPTAPE_ARCHIVE NAMES libarchive.a archive REQUIRED)
find_library(WARPTAPE_EVENT_CORE NAMES libevent_core.a event_core REQUIRED)
find_library(WARPTAPE_EVENT_HTTP NAMES libevent_extra.a event_extra REQUIRED)
find_path(WARPTAPE_RAPIDJSON_INCLUDE rapidjson/document.h REQUIRED)

# Debian and Ubuntu ship libbacktrace with GCC, among headers that another compiler must not see first.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libbacktrace.a
  OUTPUT_VARIABLE compilers_own OUTPUT_STRIP_TRAILING_WHITESPACE)
get_filename_component(compilers_own "${compilers_own}" DIRECTORY)
find_library(WARPTAPE_BACKTRACE NAMES libbacktrace.a backtrace HINTS ${compilers_own} REQUIRED)
find_path(WARPTAPE_BACKTRACE_INCLUDE backtrace.h HINTS ${compilers_own}/include REQUIRED)
add_library(warptape_backtrace INTERFACE)
target_compile_options(warptape_backtrace INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-idirafter${WARPTAPE_BACKTRACE_INCLUDE}>)
target_link_libraries(warptape_backtrace INTERFACE ${WARPTAPE_BACKTRACE})

# It has no static form, so only the viewer links it.
find_package(PkgConfig REQUIRED)
pkg_check_modules(WARPTAPE_HTTP REQUIRED IMPORTED_TARGET cpp-httplib)

# Only a module that the command loads links MPI. The sanitizers find fault with MPI itself.
option(WARPTAPE_MPI "Use MPI if there is one" ${PROJECT_IS_TOP_LEVEL})
set(WARPTAPE_HAS_MPI OFF)
if(WARPTAPE_MPI AND NOT WARPTAPE_SANITIZE)
  set(MPI_CXX_SKIP_MPICXX ON CACHE BOOL "")
  find_path(WARPTAPE_CEREAL_INCLUDE cereal/cereal.hpp)
  if(WARPTAPE_CEREAL_INCLUDE)
    find_package(MPI QUIET COMPONENTS CXX)
    set(WARPTAPE_HAS_MPI ${MPI_CXX_FOUND})
  endif()
endif()
