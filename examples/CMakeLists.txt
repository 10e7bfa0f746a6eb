if(NOT WARPTAPE_HAS_CUDA)
  return()
endif()

add_executable(warptape-minimal minimal.cu)
target_link_libraries(warptape-minimal PRIVATE warptape::host)

# WGMMA and setmaxnreg exist only in sm_90a, whatever the rest is built for.
add_library(warptape_gemm STATIC gemm/gemm.cu gemm/matrices.cu)
set_target_properties(warptape_gemm PROPERTIES CUDA_ARCHITECTURES OFF)
target_compile_options(warptape_gemm PRIVATE -gencode=arch=compute_90a,code=sm_90a)
target_include_directories(warptape_gemm PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(warptape_gemm PUBLIC warptape::device CUDA::cudart_static)

add_executable(warptape-gemm gemm/main.cpp)
target_link_libraries(warptape-gemm PRIVATE warptape_gemm warptape::host)

if(WARPTAPE_TESTS)
  add_test(NAME Compile.Gemm COMMAND ${PROJECT_SOURCE_DIR}/tests/compile/check_gemm ${CMAKE_CUDA_COMPILER})

  function(warptape_test_example name)
    add_test(NAME gpu.Examples.${name} COMMAND ${ARGN})
    set_tests_properties(gpu.Examples.${name} PROPERTIES SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu TIMEOUT 120)
  endfunction()
  warptape_test_example(MinimalIsTraced warptape-minimal)
  warptape_test_example(GemmIsRight warptape-gemm)
  warptape_test_example(GemmIsRightWithTwoStages warptape-gemm 2)
  warptape_test_example(GemmIsRightInLeanMode warptape-gemm --lean)
  warptape_test_example(GemmIsRightAtRaggedEdges warptape-gemm 3 2500 2104 200)
  warptape_test_example(GemmIsRightBelowOneTile warptape-gemm 4 1 8 8)
endif()
