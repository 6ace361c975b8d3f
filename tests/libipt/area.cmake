# The tests load both libraries with dlopen, so that neither sees the other's functions.
find_library(SYSTEM_LIBIPT ipt REQUIRED)
target_compile_definitions(libipt.helpers PRIVATE
    OUR_LIBIPT="$<TARGET_FILE:compat_libipt>" SYSTEM_LIBIPT="${SYSTEM_LIBIPT}")
target_compile_definitions(libipt.differential PRIVATE MANUAL="${PROJECT_SOURCE_DIR}/docs/libipt.md")
add_dependencies(libipt.helpers compat_libipt)

# These run programs that are not ours, into which a library with a sanitizer cannot be loaded.
set_tests_properties(libipt.corpus libipt.gdb PROPERTIES LABELS plain-only)
