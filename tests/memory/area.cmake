# The command again, with the allocators of tools/allocators.c.
add_executable(memory.failing
    memory/tools/allocators.c memory/tools/each_in_turn.c ${PROJECT_SOURCE_DIR}/cli/main.c)
target_link_libraries(memory.failing PRIVATE retread_commands retread_internal)

file(STRINGS memory/tools/allocators.c wrapped REGEX "^FAILING")
list(TRANSFORM wrapped REPLACE "^FAILING[^,]*, ([A-Za-z_]+),.*" "LINKER:--wrap=\\1")
target_link_options(memory.failing PRIVATE LINKER:--wrap=main LINKER:--wrap=mmap LINKER:--wrap=rt_map_insert
    ${wrapped})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS memory/tools/allocators.c)
