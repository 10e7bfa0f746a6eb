# The installed package. It holds no absolute path, so it can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Installed, the runtime is a shared library, so that its users need none of its libraries' packages.
set(exports ${PROJECT_BINARY_DIR}/warptape.map)
# The public classes are the capitalized names in the namespace.
file(CONFIGURE OUTPUT ${exports} CONTENT "{ global: warptape_register_site; warptape_find_site;
  _ZN8warptape[0-9][A-Z]*; _ZN8warptape[0-9][0-9][A-Z]*; _ZNK8warptape[0-9][A-Z]*; _ZNK8warptape[0-9][0-9][A-Z]*;
  _ZN8warptape14register_sites*; _ZN8warptape16probe_from_bytes*; local: *; };\n")
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
add_library(warptape_shared SHARED ${PROJECT_BINARY_DIR}/empty.cpp)
set_target_properties(warptape_shared PROPERTIES OUTPUT_NAME warptape EXPORT_NAME host
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_libraries(warptape_shared PUBLIC warptape_headers
  PRIVATE -Wl,--whole-archive warptape_host -Wl,--no-whole-archive)
target_link_options(warptape_shared PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
# A library that only has kernels refers to the runtime weakly, and needs it all the same.
target_link_options(warptape_shared INTERFACE $<HOST_LINK:LINKER:--no-as-needed>)

set_target_properties(warptape_device PROPERTIES EXPORT_NAME device)
set_target_properties(warptape_headers PROPERTIES EXPORT_NAME headers)
set_target_properties(warptape-npkit PROPERTIES EXPORT_NAME npkit)
install(TARGETS warptape_device warptape_headers warptape_shared warptape-npkit EXPORT warptape
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY device/warptape host/include/warptape TYPE INCLUDE PATTERN detail EXCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/warptape)
install(EXPORT warptape NAMESPACE warptape:: FILE warptape-config.cmake DESTINATION ${package})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/warptape-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/warptape-config-version.cmake DESTINATION ${package})

if(NOT WARPTAPE_TOOLS)
  return()
endif()
# The command finds its companions and collectors beside its own file.
get_property(companions GLOBAL PROPERTY WARPTAPE_COLLECTORS)
if(WARPTAPE_HAS_MPI)
  list(APPEND companions warptape-mpi)
endif()
set(programs ${CMAKE_INSTALL_LIBEXECDIR}/warptape)
install(TARGETS warptape warptape-demo warptape-view ${companions} DESTINATION ${programs})
if(NOT SKBUILD)
  file(RELATIVE_PATH command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR}/warptape/warptape)
  file(CREATE_LINK ${command} ${PROJECT_BINARY_DIR}/warptape-link SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/warptape-link TYPE BIN RENAME warptape)
endif()
