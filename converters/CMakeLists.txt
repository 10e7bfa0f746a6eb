add_library(warptape_converters STATIC
  model/clock_fit.cpp
  model/timeline.cpp
  readers/capture/catalog.cpp
  readers/capture/event_output.cpp
  readers/capture/executions.cpp
  readers/capture/kernel_tracks.cpp
  readers/capture/overview.cpp
  readers/capture/pairing.cpp
  readers/capture/reader.cpp
  readers/capture/site_table.cpp
  readers/capture/survey.cpp
  readers/input_file.cpp
  readers/inputs.cpp
  writers/chrome_json.cpp
  writers/output_file.cpp)
target_include_directories(warptape_converters PUBLIC .)
target_link_libraries(warptape_converters
  PUBLIC warptape_capture
  PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json ${WARPTAPE_ZLIB})

add_executable(warptape cli/console.cpp cli/convert.cpp cli/demo.cpp cli/main.cpp)
target_compile_definitions(warptape PRIVATE WARPTAPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(warptape PRIVATE warptape_converters CLI11::CLI11 fmt::fmt-header-only)
add_dependencies(warptape warptape-demo)
