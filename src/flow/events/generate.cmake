# The names of the system calls come from the kernel's headers.
find_file(SYSCALL_NUMBERS_HEADER asm/unistd_64.h PATHS ${CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES} REQUIRED)
file(STRINGS ${SYSCALL_NUMBERS_HEADER} syscall_names REGEX "^#define __NR_")
list(TRANSFORM syscall_names REPLACE "^#define __NR_([a-z0-9_]+) +([0-9]+).*" "[\\2] = \"\\1\",")
list(JOIN syscall_names "\n" syscall_names)
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/syscalls/syscall_names.inc CONTENT "${syscall_names}\n")
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/event_text.c PROPERTIES
    INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/syscalls)
