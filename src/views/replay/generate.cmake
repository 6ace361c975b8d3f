# setup.py becomes the array in replay_setup.h.
set(script ${CMAKE_CURRENT_LIST_DIR}/setup.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
file(READ ${script} bytes HEX)
string(REGEX REPLACE ".." "0x\\0," bytes "${bytes}")
file(CONFIGURE OUTPUT replay/replay_setup.h CONTENT "static const unsigned char replay_setup[] = { ${bytes} };\n")
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/gdb_files.c PROPERTIES
    INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/replay)
