# QEMU loads this, and has no sanitizer's runtime.
get_directory_property(compile_options COMPILE_OPTIONS)
get_directory_property(link_options LINK_OPTIONS)
list(FILTER compile_options EXCLUDE REGEX "sanitize")
list(FILTER link_options EXCLUDE REGEX "sanitize")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${compile_options}" LINK_OPTIONS "${link_options}")

file(GLOB sources CONFIGURE_DEPENDS *.c)
set(borrowed base/arena.c base/array.c base/map.c x86/decode.c record/emulator/area.c record/emulator/launch.c)
list(TRANSFORM borrowed PREPEND ${PROJECT_SOURCE_DIR}/src/)

add_library(retread_plugin MODULE ${sources} ${borrowed})
target_include_directories(retread_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(retread_plugin PRIVATE -fno-sanitize=all)
target_link_libraries(retread_plugin PRIVATE Threads::Threads)
set_target_properties(retread_plugin PROPERTIES
    PREFIX "" OUTPUT_NAME qemu-plugin LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/retread)
add_dependencies(retread retread_plugin)
