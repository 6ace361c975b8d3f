find_path(INTEL_PT_INCLUDE intel-pt.h)
if(NOT INTEL_PT_INCLUDE)
    message(WARNING "libipt.so.2 is not built: it needs intel-pt.h, from libipt-dev")
    return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(compat_libipt SHARED ${sources})
target_include_directories(compat_libipt PRIVATE ${INTEL_PT_INCLUDE})
target_link_libraries(compat_libipt PRIVATE compat_common retread_internal)
target_link_options(compat_libipt PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(compat_libipt PROPERTIES
    OUTPUT_NAME ipt
    SOVERSION 2
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/compat/lib)
