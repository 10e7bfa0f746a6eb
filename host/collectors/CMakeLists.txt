add_library(warptape_collector STATIC base/collector.cpp)
target_link_libraries(warptape_collector PUBLIC warptape::host warptape_capture)
add_library(warptape_no_http OBJECT base/no_http_server.cpp)
target_link_libraries(warptape_no_http PRIVATE warptape_collector)

# Builds libwarptape-NAME.so beside the command. It exports only EXPORTS, which may hold wildcards, and is never unloaded.
function(warptape_add_collector name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "SOURCES;EXPORTS")
  add_library(warptape-${name} MODULE ${given_SOURCES})
  set_target_properties(warptape-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
    CXX_VISIBILITY_PRESET hidden UNITY_BUILD_BATCH_SIZE 0)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${given_EXPORTS}; local: *; };\n")
  target_link_options(warptape-${name} PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete)
  target_link_libraries(warptape-${name} PRIVATE warptape_no_http warptape_collector fmt::fmt-header-only ${CMAKE_DL_LIBS})
  set_property(GLOBAL APPEND PROPERTY WARPTAPE_COLLECTORS warptape-${name})
endfunction()

file(GLOB collectors CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(each IN LISTS collectors)
  cmake_path(GET each PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
