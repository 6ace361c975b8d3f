/* The numbers of Linux's system calls on x86-64, whatever machine decodes the trace. */
#ifndef RT_X86_SYSTEM_CALLS_H
#define RT_X86_SYSTEM_CALLS_H

enum {
    RT_SYSTEM_CALL_SIGRETURN = 15,
    RT_SYSTEM_CALL_EXECVE = 59,
    RT_SYSTEM_CALL_EXIT = 60,
    RT_SYSTEM_CALL_FUTEX = 202,
    RT_SYSTEM_CALL_EXIT_GROUP = 231,
    RT_SYSTEM_CALL_EXECVEAT = 322,
};

#endif
