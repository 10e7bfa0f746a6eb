find_package(GTest REQUIRED)
include(GoogleTest)

add_library(warptape_test_support STATIC
  support/files.cpp support/program.cpp support/sample.cpp support/staged_core.cpp support/tally.cpp support/trace.cpp)
target_include_directories(warptape_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(warptape_test_support
  PUBLIC warptape::host warptape_capture GTest::gmock_main
  PRIVATE warptape_converters nlohmann_json::nlohmann_json)

if(WARPTAPE_SANITIZE)
  # Unoptimized and instrumented, the tests' own JSON parser would take most of their time. It holds no code that is under
  # test. It is a shared library, because the linker would otherwise give it the other files' copies of the same templates.
  add_library(warptape_trace_parser SHARED support/trace_parser.cpp)
  target_include_directories(warptape_trace_parser PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/host)
  target_compile_options(warptape_trace_parser PRIVATE -O1 -fno-sanitize=all)
  target_link_options(warptape_trace_parser PRIVATE LINKER:-Bsymbolic-functions)
  target_link_libraries(warptape_trace_parser PRIVATE warptape_headers nlohmann_json::nlohmann_json)
  target_link_libraries(warptape_test_support PUBLIC warptape_trace_parser)
else()
  target_sources(warptape_test_support PRIVATE support/trace_parser.cpp)
endif()

# Further arguments go to gtest_discover_tests.
function(warptape_add_tests target)
  target_link_libraries(${target} PRIVATE warptape_test_support)
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN} PROPERTIES TIMEOUT 120)
endfunction()

function(warptape_add_compile_checks compiler)
  foreach(name IN LISTS ARGN)
    add_test(NAME Compile.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile/check ${name} ${compiler}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  endforeach()
endfunction()

add_library(warptape_late_library MODULE host/late_library.cpp)
target_link_libraries(warptape_late_library PRIVATE warptape::device)
set_target_properties(warptape_late_library PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_library(warptape_nccl_call_logger MODULE collectors/nccl_call_logger.cpp)
target_include_directories(warptape_nccl_call_logger PRIVATE ${PROJECT_SOURCE_DIR}/host)
set_target_properties(warptape_nccl_call_logger PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_library(warptape_fake_nvml MODULE collectors/fake_nvml.cpp)
target_compile_options(warptape_fake_nvml PRIVATE -fno-sanitize=all)
target_link_options(warptape_fake_nvml PRIVATE -fno-sanitize=all)
set_target_properties(warptape_fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fake-nvml)

add_library(warptape_old_plugin MODULE collectors/old_plugin.cpp)
set_target_properties(warptape_old_plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_executable(warptape-nccl-player collectors/nccl_player.cpp)
target_include_directories(warptape-nccl-player PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/host)
target_link_libraries(warptape-nccl-player PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(warptape-nccl-player warptape-nccl warptape_fake_nvml warptape_nccl_call_logger warptape_old_plugin)

add_executable(warptape-crash-target support/crash_target.cpp)
target_include_directories(warptape-crash-target PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(warptape-crash-target PRIVATE warptape::host)

add_executable(warptape-core-job support/core_job.cpp support/staged_core.cpp)
target_include_directories(warptape-core-job PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(warptape-core-job PRIVATE warptape::host)

add_executable(warptape-npkit-job npkit/job.cpp)
target_include_directories(warptape-npkit-job PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(warptape-npkit-job PRIVATE WARPTAPE_NPKIT_ON_CPU=1)
target_link_libraries(warptape-npkit-job PRIVATE warptape::npkit Threads::Threads)

add_executable(warptape-tests
  collectors/activity_test.cpp
  collectors/interface_test.cpp
  collectors/nccl_join_test.cpp
  collectors/nccl_stall_test.cpp
  collectors/nccl_test.cpp
  collectors/nccl_versions_test.cpp
  converters/capture_test.cpp
  converters/command_test.cpp
  device/channels_test.cpp
  device/events_test.cpp
  device/launches_test.cpp
  device/lean_test.cpp
  device/progress_test.cpp
  device/rings_test.cpp
  device/sample_test.cpp
  device/totals_test.cpp
  host/clock_sync_test.cpp
  host/black_box_test.cpp
  host/dump_test.cpp
  host/fault_test.cpp
  host/flight_test.cpp
  host/http_test.cpp
  host/notes_test.cpp
  host/session_test.cpp
  host/settings_test.cpp
  kernels/demo_test.cpp
  kernels/group_test.cpp
  kernels/operations_test.cpp
  npkit/drop_in_test.cpp)
# These start no thread that the others do not.
if(NOT WARPTAPE_SANITIZE STREQUAL "thread")
  file(GLOB_RECURSE offline_tests CONFIGURE_DEPENDS converters/*_test.cpp)
  list(FILTER offline_tests EXCLUDE REGEX "converters/(capture|command)_test")
  target_sources(warptape-tests PRIVATE
    ${offline_tests}
    converters/rules/staged_job.cpp
    collectors/failing_jobs_test.cpp
    collectors/record_jobs_test.cpp
    collectors/record_test.cpp
    host/compiled_sites_test.cpp
    host/geometry_test.cpp
    host/torn_copy_test.cpp)
  target_link_libraries(warptape-tests PRIVATE warptape_simulator)
endif()
# Optimizing the frameworks' templates takes minutes, and saves seconds.
target_compile_options(warptape-tests PRIVATE $<$<CONFIG:Release>:-Og>)
target_compile_options(warptape_test_support PRIVATE $<$<CONFIG:Release>:-Og>)
# The tests write archives, for which the static libarchive would need many more libraries.
target_link_libraries(warptape-tests PRIVATE archive warptape_converters warptape_checks rapidcheck fmt::fmt-header-only ${CMAKE_DL_LIBS})
add_dependencies(warptape-tests warptape warptape-nccl-player warptape-npkit-job warptape-crash-target warptape-core-job warptape-trials
  warptape_late_library)
# The kernel activity collectors find the tests' stand-ins for the vendors' libraries in the program itself.
target_link_libraries(warptape-tests PRIVATE warptape_collector)
target_link_options(warptape-tests PRIVATE
  LINKER:--export-dynamic-symbol=cupti*,--export-dynamic-symbol=roctracer_*,--export-dynamic-symbol=hsa_*)
if(TARGET warptape-cupti)
  target_include_directories(warptape-tests SYSTEM PRIVATE ${WARPTAPE_CUPTI_INCLUDE} ${CUDAToolkit_INCLUDE_DIRS})
  target_sources(warptape-tests PRIVATE collectors/cupti_test.cpp collectors/cupti_profiler_test.cpp collectors/fake_cupti.cpp)
endif()
if(TARGET warptape-roctracer)
  target_include_directories(warptape-tests SYSTEM PRIVATE ${WARPTAPE_ROCTRACER_INCLUDE})
  target_sources(warptape-tests PRIVATE collectors/roctracer_test.cpp)
endif()
warptape_add_tests(warptape-tests)
# Every session of a program sets its global probes, so these tests have a program of their own.
add_executable(warptape-global-probe-tests device/global_probe_test.cpp)
warptape_add_tests(warptape-global-probe-tests)
warptape_add_compile_checks(${CMAKE_CXX_COMPILER} EachHeaderStandsAloneInCpp17 MisuseIsRefused)

if(WARPTAPE_HAS_CUDA)
  add_executable(warptape-gpu-crash-target support/gpu_crash_target.cu)
  target_include_directories(warptape-gpu-crash-target PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(warptape-gpu-crash-target PRIVATE warptape::host)
  add_executable(warptape-gpu-npkit-job npkit/gpu_job.cu)
  target_include_directories(warptape-gpu-npkit-job PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(warptape-gpu-npkit-job PRIVATE warptape::npkit)
  add_executable(warptape-gpu-tests device/cuda_test.cu host/gpu_context_test.cu)
  warptape_gpu_sources(warptape-gpu-tests
    device/on_gpu_test.cu host/gpu_failure_test.cu host/gpu_flight_test.cu kernels/gpu_group_test.cu)
  target_link_libraries(warptape-gpu-tests PRIVATE warptape_checks)
  set_source_files_properties(host/gpu_context_test.cu PROPERTIES COMPILE_OPTIONS --default-stream=per-thread)
  set_source_files_properties(device/cuda_test.cu PROPERTIES COMPILE_OPTIONS -rdc=true)
  set_target_properties(warptape-gpu-tests PROPERTIES CUDA_RESOLVE_DEVICE_SYMBOLS ON)
  warptape_add_tests(warptape-gpu-tests TEST_PREFIX gpu. PROPERTIES RESOURCE_LOCK gpu)
  add_executable(warptape-gpu-global-probe-tests device/gpu_global_probe_test.cu)
  warptape_add_tests(warptape-gpu-global-probe-tests TEST_PREFIX gpu. PROPERTIES RESOURCE_LOCK gpu)
  warptape_add_compile_checks(${CMAKE_CUDA_COMPILER} TheManualsCode TracingThatIsOffLeavesNoInstruction
    TracingUsesNoLocalOrSharedMemory)
  if(TARGET CUDA::nvrtc)
    add_executable(warptape-nvrtc-tests compile/nvrtc_test.cpp)
    target_link_libraries(warptape-nvrtc-tests PRIVATE CUDA::nvrtc CUDA::cudart_static warptape_capture)
    warptape_add_tests(warptape-nvrtc-tests)
  endif()
endif()

if(WARPTAPE_FUZZ)
  # It is guided by the branches of what reads. Tracing comparisons would make every test of the readers slow.
  foreach(target warptape_capture warptape_converters)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp
      -fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/cmake/fuzzer-ignore.txt)
  endforeach()
  add_executable(warptape-fuzz-readers fuzz/readers_fuzzer.cpp support/staged_core.cpp)
  target_include_directories(warptape-fuzz-readers PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/host/include)
  target_link_libraries(warptape-fuzz-readers PRIVATE warptape_converters warptape::host fmt::fmt-header-only)
  target_link_options(warptape-fuzz-readers PRIVATE -fsanitize=fuzzer)
  add_test(NAME Fuzz.Readers COMMAND warptape-fuzz-readers -seed=1 -max_total_time=20 -artifact_prefix=${PROJECT_BINARY_DIR}/
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endif()
