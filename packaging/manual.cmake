# The manual pages and the completions, which `describe` writes from the command's own tables.
file(GLOB sources CONFIGURE_DEPENDS describe/*.c)
add_executable(describe ${sources})
target_link_libraries(describe PRIVATE retread_commands)

set(described)
function(describe output destination subject input)
    set(path ${CMAKE_CURRENT_BINARY_DIR}/${output})
    add_custom_command(OUTPUT ${path} COMMAND describe ${subject} ${input} > ${path}
        DEPENDS describe ${ARGN} VERBATIM)
    install(FILES ${path} DESTINATION ${destination})
    set(described ${described} ${path} PARENT_SCOPE)
endfunction()

macro(fill_template name destination subject)
    set(template ${CMAKE_CURRENT_SOURCE_DIR}/templates/${name}.in)
    describe(${name} ${destination} ${subject} ${template} ${template})
endmacro()

fill_template(retread.1 ${CMAKE_INSTALL_MANDIR}/man1 overview)
fill_template(retread ${CMAKE_INSTALL_DATADIR}/bash-completion/completions bash)
fill_template(retread.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d fish)
set(RETREAD_ZSH_COMPLETIONS zsh/site-functions CACHE STRING "The folder for zsh's completion, in DATADIR")
fill_template(_retread ${CMAKE_INSTALL_DATADIR}/${RETREAD_ZSH_COMPLETIONS} zsh)

file(GLOB commands CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cli/commands/*.c)
foreach(source IN LISTS commands)
    cmake_path(GET source STEM command)
    describe(retread-${command}.1 ${CMAKE_INSTALL_MANDIR}/man1 page ${command})
endforeach()

set(help ${CMAKE_CURRENT_BINARY_DIR}/retread-slurm.help)
add_custom_command(OUTPUT ${help} COMMAND ${slurm_script} --help > ${help} DEPENDS ${slurm_script} VERBATIM)
describe(retread-slurm.1 ${CMAKE_INSTALL_MANDIR}/man1 slurm ${help} ${help})

add_custom_target(manual ALL DEPENDS ${described})
