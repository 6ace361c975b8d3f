# Where the emulator's plugin is installed: as seen from the command's folder, and in full.
file(RELATIVE_PATH libraries_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/emulator/tools.c PROPERTIES COMPILE_DEFINITIONS
    "RT_LIBRARIES_FROM_COMMAND=\"${libraries_from_command}\";RT_LIBRARIES=\"${CMAKE_INSTALL_FULL_LIBDIR}\"")
