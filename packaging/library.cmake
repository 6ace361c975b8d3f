# The libraries and headers, and the files by which pkg-config and CMake find them.
include(CMakePackageConfigHelpers)

set_target_properties(retread_shared PROPERTIES EXPORT_NAME retread)
set_target_properties(retread_static PROPERTIES EXPORT_NAME static)
set_property(TARGET retread_static APPEND PROPERTY
    INTERFACE_LINK_LIBRARIES "$<INSTALL_INTERFACE:${RETREAD_STATIC_LINK_FLAGS}>")
install(TARGETS retread_shared retread_static EXPORT retread INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/retread TYPE INCLUDE)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/retread)
install(EXPORT retread NAMESPACE retread:: FILE retread-targets.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(retread-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES templates/retread-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/retread-config-version.cmake
    DESTINATION ${cmake_folder})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
    OUTPUT_VARIABLE headers_from_libraries)
list(JOIN RETREAD_STATIC_LINK_FLAGS " " static_link_flags)
foreach(module retread retread-static)
    configure_file(templates/${module}.pc.in ${module}.pc @ONLY)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${module}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
