# The shared liblttng-ctl hides the functions that read and write the wire form.
find_library(LTTNG_CTL_ARCHIVE liblttng-ctl.a)
if(LTTNG_CTL_ARCHIVE)
    target_link_libraries(probe.lttng PRIVATE ${LTTNG_CTL_ARCHIVE} xml2)
    target_compile_definitions(probe.lttng PRIVATE HAVE_LTTNG_CTL)
endif()

# A sanitized program needs more address space and time than the emulated guest can spare.
set_tests_properties(probe.guest PROPERTIES LABELS plain-only)
