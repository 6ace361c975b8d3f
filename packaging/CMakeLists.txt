# What `cmake --install` installs. The files find each other by relative paths, so the tree may be moved.
set(private_folder ${CMAKE_INSTALL_LIBDIR}/retread)

install(TARGETS retread)
set(slurm_script ${PROJECT_SOURCE_DIR}/scripts/retread-slurm)
install(PROGRAMS ${slurm_script} TYPE BIN)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/fuzz/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/fuzz)

# Neither the loader, nor the compiler, nor the shell looks here, so the originals stay in charge.
set(stand_ins pttc ptdump ptxed compat_sframe compat_sframe_2022)
if(TARGET compat_libipt)
    list(APPEND stand_ins compat_libipt)
endif()
install(TARGETS ${stand_ins}
    RUNTIME DESTINATION ${private_folder}/compat/bin
    LIBRARY DESTINATION ${private_folder}/compat/lib
    ARCHIVE DESTINATION ${private_folder}/compat/lib)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/compat/include DESTINATION ${private_folder}/compat)

include(library.cmake)
include(manual.cmake)

add_custom_target(installable)
add_dependencies(installable retread retread_shared manual ${stand_ins})
