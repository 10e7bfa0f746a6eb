find_package(GTest REQUIRED)
include(GoogleTest)

add_library(warptape_test_support STATIC support/tally.cpp support/trace.cpp)
target_include_directories(warptape_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(warptape_test_support
  PUBLIC warptape::host GTest::gmock_main
  PRIVATE warptape_converters nlohmann_json::nlohmann_json)

add_executable(warptape-tests
  device/channels_test.cpp
  device/events_test.cpp
  device/rings_test.cpp
  converters/clock_fit_test.cpp
  host/clock_sync_test.cpp
  host/geometry_test.cpp
  host/session_test.cpp
  host/settings_test.cpp
  host/torn_copy_test.cpp
  kernels/all_reduce_test.cpp)
add_library(warptape_late_library MODULE host/late_library.cpp)
target_link_libraries(warptape_late_library PRIVATE warptape::device)
add_dependencies(warptape-tests warptape_late_library)
target_compile_definitions(warptape-tests PRIVATE WARPTAPE_LATE_LIBRARY="$<TARGET_FILE_NAME:warptape_late_library>")
set_target_properties(warptape_late_library PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
set_target_properties(warptape-tests PROPERTIES BUILD_RPATH $ORIGIN)
target_link_libraries(warptape-tests PRIVATE warptape_test_support warptape_converters warptape_demo_job rapidcheck ${CMAKE_DL_LIBS})
gtest_discover_tests(warptape-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES PROPERTIES TIMEOUT 120)

if(WARPTAPE_HAS_CUDA)
  add_executable(warptape-gpu-tests
    device/channels_test.cu
    device/cuda_test.cu
    device/events_test.cu
    device/rings_test.cu
    host/gpu_failure_test.cu)
  target_link_libraries(warptape-gpu-tests PRIVATE warptape_test_support)
  set_source_files_properties(device/cuda_test.cu PROPERTIES COMPILE_OPTIONS -rdc=true)
  set_target_properties(warptape-gpu-tests PROPERTIES CUDA_RESOLVE_DEVICE_SYMBOLS ON)
  gtest_discover_tests(warptape-gpu-tests TEST_PREFIX gpu. DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120 RESOURCE_LOCK gpu)
endif()
