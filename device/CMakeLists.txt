add_library(warptape_device INTERFACE)
add_library(warptape::device ALIAS warptape_device)
target_include_directories(warptape_device INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_compile_features(warptape_device INTERFACE cxx_std_17)
