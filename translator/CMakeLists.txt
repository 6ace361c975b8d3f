# The translator runs inside other programs, with no C library and no sanitizer's runtime. It leaves the
# vector registers and FS to the program. So it takes none of the flags of the rest of the build.
enable_language(ASM)
set(CMAKE_C_FLAGS "")
set(CMAKE_ASM_FLAGS "")
set(CMAKE_EXE_LINKER_FLAGS "")
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
get_directory_property(compile_options COMPILE_OPTIONS)
list(FILTER compile_options EXCLUDE REGEX "sanitize|frame-pointer")
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${compile_options}" LINK_OPTIONS "")

file(GLOB sources CONFIGURE_DEPENDS *.c *.S)
add_executable(retread_translator ${sources} ${PROJECT_SOURCE_DIR}/src/x86/decode.c)
target_include_directories(retread_translator PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_options(retread_translator PRIVATE
    -O2 -fPIE -U_FORTIFY_SOURCE -mgeneral-regs-only -fno-stack-protector -fcf-protection=none -fno-strict-aliasing
    -fno-asynchronous-unwind-tables)
target_link_options(retread_translator PRIVATE
    -fuse-ld=bfd -nostdlib -static-pie LINKER:-T,${CMAKE_CURRENT_SOURCE_DIR}/image.ld,--gc-sections,--build-id=none,-e,start)
set_target_properties(retread_translator PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/image.ld)

# src/record/software/inject.c includes this file.
set(image ${PROJECT_BINARY_DIR}/translator/image.bin)
add_custom_command(OUTPUT ${image} DEPENDS retread_translator
    COMMAND ${CMAKE_OBJCOPY} -O binary -j .text -j .data $<TARGET_FILE:retread_translator> ${image})
add_custom_target(retread_translator_image DEPENDS ${image})
add_dependencies(retread_objects retread_translator_image)
