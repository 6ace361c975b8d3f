# commands/NAME.c defines cli_command_NAME.
file(GLOB commands CONFIGURE_DEPENDS commands/*.c)
list(TRANSFORM commands REPLACE ".*/([a-z_]+)\\.c$" "COMMAND(\\1)\n" OUTPUT_VARIABLE entries)
list(JOIN entries "" entries)
file(CONFIGURE OUTPUT commands.inc CONTENT "${entries}")

# All but main(), since the manual pages and the completions are made from the same tables.
file(GLOB common CONFIGURE_DEPENDS *.c)
list(FILTER common EXCLUDE REGEX "/main\\.c$")
add_library(retread_commands OBJECT ${common} ${commands})
target_include_directories(retread_commands PUBLIC . PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(retread_commands PUBLIC retread_static)
target_include_directories(retread_commands SYSTEM PRIVATE ${HTTP_SERVER_INCLUDE_DIRS})

add_executable(retread main.c)
target_link_libraries(retread PRIVATE retread_commands)
set_target_properties(retread PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Tests start the command thousands of times, and a third of a short sanitized run would go on loading it.
if(RETREAD_SANITIZE MATCHES address AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    target_link_options(retread_commands INTERFACE -no-pie -static-libasan -static-libubsan)
endif()
