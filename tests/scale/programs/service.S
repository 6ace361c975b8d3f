# Code that never runs: the tests write its trace.
        .text

        .globl serve
        .type serve, @function
serve:
        call *%rax
        jnz serve
        syscall
        .size serve, . - serve

        .globl handle
        .type handle, @function
handle:
        nop
        jnz handle
        ret
        .size handle, . - handle

        .globl descend
        .type descend, @function
descend:
        jz 1f
        call descend
1:      ret
        .size descend, . - descend

        .section .note.GNU-stack, "", @progbits
