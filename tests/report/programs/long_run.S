# Code that never runs: long_run.py writes its trace.
        .macro function name
        .globl \name
        .type \name, @function
\name:
        .endm

        .text
function serve
        call *%rax
        jnz serve
        syscall
        jmp serve
        .size serve, . - serve

function handle
        call *%rax
        call *%rbx
        jz 1f
        call *%rcx
1:      ret
        .size handle, . - handle

function parse
        movzbl (%rdi), %eax
        inc %rdi
        imul $31, %edx, %edx
        add %eax, %edx
        test %al, %al
        jnz parse
        ret
        .size parse, . - parse

function look_up
        mov (%rsi), %rsi
        call *%rax
        jnz look_up
        ret
        .size look_up, . - look_up

function compare
        movzbl (%rdi), %eax
        inc %rdi
        inc %rsi
        cmp %al, (%rsi)
        jz compare
        ret
        .size compare, . - compare

function rehash
        mov $0x5eed, %eax /* the planted line */
        call *%rax
        jnz rehash
        ret
        .size rehash, . - rehash

        .section .note.GNU-stack, "", @progbits
