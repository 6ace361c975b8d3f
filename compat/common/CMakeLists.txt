# What libipt's stand-in and its tools share.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(compat_common STATIC ${sources})
target_include_directories(compat_common PUBLIC ..)
target_link_libraries(compat_common PUBLIC retread_internal)
