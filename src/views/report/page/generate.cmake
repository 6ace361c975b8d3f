# The page's sources become report_page.h.
set(header ${CMAKE_CURRENT_BINARY_DIR}/report/report_page.h)
file(GLOB page_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*)
add_custom_command(OUTPUT ${header}
    COMMAND ${CMAKE_COMMAND} -DHEADER=${header} -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
    DEPENDS ${page_sources})
target_sources(retread_objects PRIVATE ${header})
set_source_files_properties(${CMAKE_CURRENT_SOURCE_DIR}/views/report/output.c PROPERTIES
    INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/report)
