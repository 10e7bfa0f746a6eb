find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# Its own sources are not held to our warnings.
set_property(DIRECTORY PROPERTY COMPILE_OPTIONS "")
set(CMAKE_UNITY_BUILD OFF)
nanobind_add_module(_core core.cpp)
target_link_libraries(_core PRIVATE warptape_shared)
set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
install(TARGETS _core DESTINATION .)
