#include "packet/notes.h"

/* In the order of enum rt_native_cause, which recordings store. */
const char *rt_native_cause_text(uint64_t cause)
{
    static const char *const texts[] = {
        "the recording is over",
        "the program is set-user-ID or set-group-ID, or has file capabilities",
        "the program is not for x86-64",
        "the recorder may not use ptrace on it, which it needs for a moment at each exec",
        "the program uses the GS register",
        "the program's seccomp filter forbids a system call that the recorder needs",
        "the program uses a far branch, a 32-bit system call, APX, the trap flag or unreadable code",
        "there is no room for the recorder in the program's memory",
        "there are more threads than can be recorded at one time",
        "a debugger controls the program",
        "the program uses restartable sequences (rseq), and was not started by the recorder",
    };
    return cause < RT_COUNT(texts) ? texts[cause] : "the cause is not known";
}
