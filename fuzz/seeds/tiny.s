# A program that is small enough to mutate, with unwind rules of every kind. It is never run.
    .file 1 "tiny.c"
    .macro function name, line
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    .loc 1 \line
    .endm
    .macro end name
    .cfi_endproc
    .size \name, . - \name
    .endm

function _start, 1
    .cfi_undefined rip
    call framed
after_framed:
    syscall
end _start

function framed, 10
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register rbp
1:  .loc 1 11
    call leaf
after_leaf:
    jnz 1b
    call *%rax
    .cfi_remember_state
    pop %rbp
    .cfi_def_cfa rsp, 8
    .cfi_restore rbp
    ret
    .cfi_restore_state
    ud2
end framed

function leaf, 20
    nop
    ret
end leaf

function _ZN4tiny4wideEv, 30
    sub $70000, %rsp
    .cfi_adjust_cfa_offset 70000
    .skip 300, 0x90
    add $70000, %rsp
    .cfi_adjust_cfa_offset -70000
    jmp leaf
end _ZN4tiny4wideEv

function switch_stacks, 35
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
switched:
    ret
end switch_stacks

.ifndef PLAIN
function realigned, 40
    .cfi_personality 0x1b, leaf
    .cfi_lsda 0x1b, call_sites
    lea 8(%rsp), %r10
    .cfi_def_cfa r10, 0
    push %rbp
    .cfi_escape 0x10, 6, 2, 0x76, 0         # rbp is at rbp
    push %r10
    .cfi_escape 0x0f, 3, 0x76, 0x78, 0x06   # the CFA is at rbp - 8
    .cfi_register rip, rdi
    ret
end realigned

function stub, 50
    # The CFA is rsp + 8, and 8 more from the 11th byte of each 16.
    .cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
    .skip 32, 0x90
end stub

function restorer, 60
    .cfi_signal_frame
    .cfi_escape 0x0f, 4, 0x77, 0xa0, 1, 0x06
    .cfi_escape 0x10, 16, 3, 0x77, 0xa8, 1
    .cfi_escape 0x16, 3, 5, 0x08, 2, 0x12, 0x1e, 0x96
    .cfi_val_offset rbp, 16
    syscall
end restorer

    .section .gcc_except_table, "a"
call_sites:
    .byte 0xff, 0xff, 1, 4, 0, 5, 6, 0
.endif
