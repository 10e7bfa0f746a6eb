add_library(warptape_device INTERFACE)
add_library(warptape::device ALIAS warptape_device)
target_include_directories(warptape_device INTERFACE .)
target_compile_features(warptape_device INTERFACE cxx_std_17)
