# These load our libraries into programs that are built without a sanitizer.
set_tests_properties(sframe.libsframe sframe.stepping PROPERTIES LABELS plain-only)

# The tests compile these themselves, as a user would. The targets tell the linters which headers they take.
add_executable(sframe.prerelease_program EXCLUDE_FROM_ALL sframe/programs/prerelease.c)
target_link_libraries(sframe.prerelease_program PRIVATE compat_sframe_2022)
add_executable(sframe.transcript_program EXCLUDE_FROM_ALL sframe/programs/transcript.c)
target_link_libraries(sframe.transcript_program PRIVATE compat_sframe)
add_executable(sframe.stepping_program EXCLUDE_FROM_ALL sframe/programs/stepping.c)
target_link_libraries(sframe.stepping_program PRIVATE retread_shared)
