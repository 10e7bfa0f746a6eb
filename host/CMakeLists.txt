add_library(warptape_capture STATIC capture/chunk.cpp capture/chunk_reader.cpp capture/events.cpp capture/notes.cpp)
target_include_directories(warptape_capture PUBLIC .)
target_include_directories(warptape_capture SYSTEM PRIVATE ${WARPTAPE_PROTOZERO_INCLUDE} ${WARPTAPE_XXHASH_INCLUDE})
target_link_libraries(warptape_capture PUBLIC warptape::device PRIVATE nlohmann_json::nlohmann_json ${WARPTAPE_ZSTD})

add_library(warptape_host STATIC
  flight/collective.cpp
  runtime/attachment.cpp
  runtime/breaker.cpp
  runtime/capture_file.cpp
  runtime/clock_sync.cpp
  runtime/core.cpp
  runtime/drain.cpp
  runtime/geometry.cpp
  runtime/host_device.cpp
  runtime/identity.cpp
  runtime/journal.cpp
  runtime/ring_pool.cpp
  runtime/ring_reader.cpp
  runtime/ring_scanner.cpp
  runtime/session.cpp
  runtime/settings.cpp
  runtime/site_registry.cpp
  runtime/ticker.cpp)
add_library(warptape::host ALIAS warptape_host)
target_include_directories(warptape_host PUBLIC include)
target_compile_definitions(warptape_host PRIVATE WARPTAPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(warptape_host PUBLIC warptape::device Threads::Threads PRIVATE warptape_capture fmt::fmt-header-only)
# Kernels in a library that is loaded later register their names through these symbols.
target_link_options(warptape_host INTERFACE
  $<HOST_LINK:LINKER:--export-dynamic-symbol=warptape_register_site>
  $<HOST_LINK:LINKER:--export-dynamic-symbol=warptape_find_site>)

if(WARPTAPE_HAS_CUDA)
  target_sources(warptape_host PRIVATE runtime/gpu_cuda.cu)
  target_link_libraries(warptape_host PRIVATE CUDA::cudart_static)
  warptape_cuda_20(warptape_host)
else()
  target_sources(warptape_host PRIVATE runtime/gpu_none.cpp)
endif()
