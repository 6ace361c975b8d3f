# Both libraries stand alone: they take the byte-level codec from src/, and link nothing but libc.
set(sources decoder.c dump.c encoder.c rows.c
    ${PROJECT_SOURCE_DIR}/src/sframe/format.c ${PROJECT_SOURCE_DIR}/src/base/array.c)
add_library(compat_sframe SHARED ${sources})
add_library(compat_sframe_2022 STATIC ${sources})

foreach(library compat_sframe compat_sframe_2022)
    target_include_directories(${library}
        PUBLIC ${PROJECT_SOURCE_DIR}/compat/include/sframe-2022 PRIVATE ${PROJECT_SOURCE_DIR}/src)
endforeach()
target_compile_definitions(compat_sframe PUBLIC SFRAME_API_2_40)
set_target_properties(compat_sframe PROPERTIES
    OUTPUT_NAME sframe SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/compat/lib)
set_target_properties(compat_sframe_2022 PROPERTIES
    OUTPUT_NAME sframe-2022 ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/compat/lib)
