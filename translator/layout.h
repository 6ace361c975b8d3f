/* The offsets in struct thread that assembly and translated code use, through GS. */
#ifndef TRANSLATOR_LAYOUT_H
#define TRANSLATOR_LAYOUT_H

#define THREAD_REGISTERS 0
#define THREAD_IP 128
#define THREAD_FLAGS 136
#define THREAD_CURSOR 144
#define THREAD_LIMIT 152
#define THREAD_NEGATED_LIMIT 160
#define THREAD_SELF 168
#define THREAD_NEXT_CODE 176
#define THREAD_OLD_STACK 184
#define THREAD_STACK_SOURCE 192
#define THREAD_EXIT 200
#define THREAD_INTERRUPTED 204
#define THREAD_SCRATCH 224

#define TRAP_FLAG 0x100
#define DIRECTION_FLAG 0x400
#define RESUME_FLAG 0x10000
#define ALIGNMENT_FLAG 0x40000

/* Values of THREAD_EXIT: the lookup of an indirect branch failed. See cache.h for the others. */
#define EXIT_MISSED_RETURN 0
#define EXIT_MISSED_JUMP 2
#define EXIT_MISSED_CALL 4

/* What program_syscall() returns if a signal came first, or if the kernel wants the call repeated. */
#define SYSCALL_REPEAT (-512)

#endif
