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
find_path(WARPTAPE_RAPIDJSON_INCLUDE rapidjson/document.h REQUIRED)

# It has no static form, so only the viewer links it.
find_package(PkgConfig REQUIRED)
pkg_check_modules(WARPTAPE_HTTP REQUIRED IMPORTED_TARGET cpp-httplib)
