# commands/NAME.c defines cli_command_NAME.
file(GLOB commands CONFIGURE_DEPENDS commands/*.c)
list(TRANSFORM commands REPLACE ".*/([a-z_]+)\\.c$" "COMMAND(\\1)\n" OUTPUT_VARIABLE entries)
list(JOIN entries "" entries)
file(CONFIGURE OUTPUT commands.inc CONTENT "${entries}")

file(GLOB common CONFIGURE_DEPENDS *.c)
add_executable(retread ${common} ${commands})
target_include_directories(retread PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(retread PRIVATE retread_static)
set_target_properties(retread PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
