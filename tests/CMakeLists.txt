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
  kernels/all_reduce_test.cpp)
target_link_libraries(warptape-tests PRIVATE warptape_test_support warptape_converters warptape_demo_job)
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
