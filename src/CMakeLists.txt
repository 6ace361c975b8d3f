file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(retread_objects OBJECT ${sources})
target_include_directories(retread_objects PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
target_compile_definitions(retread_objects PRIVATE RETREAD_VERSION="${PROJECT_VERSION}")
# GCC would pair the stores of the innermost loops in vector registers, which makes them slower.
target_compile_options(retread_objects PRIVATE -fno-tree-slp-vectorize)
target_link_libraries(retread_objects PUBLIC retread_dependencies)
set_source_files_properties(image/demangle.c PROPERTIES COMPILE_OPTIONS -idirafter${IBERTY_HEADERS})

# A folder with generated sources adds them to retread_objects in its generate.cmake.
file(GLOB_RECURSE generators CONFIGURE_DEPENDS generate.cmake)
foreach(generator IN LISTS generators)
    include(${generator})
endforeach()

add_library(retread_static STATIC $<TARGET_OBJECTS:retread_objects>)
target_include_directories(retread_static PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(retread_static PUBLIC $<BUILD_INTERFACE:retread_dependencies>)

add_library(retread_shared SHARED $<TARGET_OBJECTS:retread_objects>)
target_include_directories(retread_shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(retread_shared PRIVATE retread_dependencies)
target_link_options(retread_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/retread.map)
set_target_properties(retread_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
add_library(retread::retread ALIAS retread_shared)
add_library(retread::static ALIAS retread_static)
set_target_properties(retread_static retread_shared PROPERTIES
    OUTPUT_NAME retread
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# For the adapters and the tests, which also see the private headers.
add_library(retread_internal INTERFACE)
target_include_directories(retread_internal INTERFACE .)
target_link_libraries(retread_internal INTERFACE retread_static)
