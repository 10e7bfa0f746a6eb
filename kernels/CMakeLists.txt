add_library(warptape_demo_job STATIC demo/cpu_machine.cpp demo/job.cpp demo/machine.cpp
  demo/$<IF:$<BOOL:${WARPTAPE_HAS_CUDA}>,gpu_machine.cu,no_gpu_machine.cpp>)
target_include_directories(warptape_demo_job PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(warptape_demo_job PUBLIC warptape::host)

add_executable(warptape-demo demo/main.cpp demo/processes.cpp)
target_link_libraries(warptape-demo PRIVATE warptape_demo_job)
