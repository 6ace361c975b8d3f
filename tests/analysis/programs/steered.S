/* Functions that go wherever a constructed trace says. Nothing runs them. */
.macro function name
    .globl \name
    .type \name, @function
\name:
    nop
\name\()_hub:
    jmp *%rax
\name\()_call:
    call *%rax
\name\()_back:
    jmp *%rax
\name\()_return:
    ret
\name\()_syscall:
    syscall
\name\()_woken:
    jmp *%rax
\name\()_iret:
    iretq
\name\()_pic:
    call 1f
1:  pop %rbx
    ret
\name\()_unwind:
    mov %rbx, %rsp
    jmp *%rax
    .size \name, . - \name
.endm

    .text
    function _start
    function main
    function f
    function g
    function h
    function handler

    .type restorer, @function
restorer:
    mov $15, %eax
    syscall
    .size restorer, . - restorer

    .type swap, @function
swap:
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
swap_loaded:
    ret
    .size swap, . - swap

    /* One block runs through both of these, and on into code with no symbol. */
    .type upper, @function
upper:
    nop
    nop
    .size upper, . - upper
    .type lower, @function
lower:
    nop
    nop
    nop
    .size lower, . - lower
    ret

    .section .note.GNU-stack, "", @progbits
