warptape_add_collector(npkit LINKABLE SOURCES calls.cpp files.cpp recording.cpp EXPORTS warptape_npkit_*)
add_library(warptape::npkit ALIAS warptape-npkit)
target_link_libraries(warptape-npkit PUBLIC warptape_headers)
