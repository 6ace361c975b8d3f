/* `first` has no return. It runs on into `second`, as some of glibc's string functions do. */
        .text
        .globl main
        .type main, @function
main:   mov $20000, %ebx
1:      call first
        dec %ebx
        jnz 1b
        mov $60, %eax
        xor %edi, %edi
        syscall
        .size main, . - main

        .type first, @function
first:  nop
        nop
        .size first, . - first

        .type second, @function
second: nop
        jmp 1f
1:      call third
        ret
        .size second, . - second

        .type third, @function
third:  ret
        .size third, . - third
