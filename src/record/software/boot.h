/* What the launcher hands to the translator in a process that it has stopped. */
#ifndef RT_RECORD_SOFTWARE_BOOT_H
#define RT_RECORD_SOFTWARE_BOOT_H

#include "record/software/protocol.h"

#include <signal.h>

/* The translator's image starts with this. It runs at any address, and needs no relocation. */
struct rt_image_header {
    uint64_t entry;       /* its offset. It takes a struct rt_boot, which is also the top of its stack */
    uint64_t memory_size; /* with the zeroes that follow the image */
};

enum { RT_BOOT_STACK = 8 << 10 };

/* One for each thread, which starts with every signal blocked. */
struct rt_boot {
    struct rt_thread_registers registers;
    uint64_t signal_mask;
    uint32_t start; /* RT_ASK_START_PROGRAM or RT_ASK_START_ATTACHED */
    int32_t pid, tid;

    /* The rest is the same for all threads. */
    uint32_t thread_count;
    int32_t area_fd, area_segment; /* a descriptor or a System V segment; the other is -1 */
    int32_t recorder_pid;
    uint64_t area_size;
    uint64_t image_size;      /* with the boot stacks */
    uint64_t program_address; /* any address in the program's own file */
    /* By how much an earlier translator raised RLIMIT_AS, so that its memory takes none of the program's. */
    uint64_t added_address_limit;
};

/* At these offsets from its GS base, a translated thread has the mark, and a word that is set while it waits.
 */
enum { RT_THREAD_MARK_OFFSET = 208, RT_THREAD_IN_SYSCALL_OFFSET = 216 };
#define RT_THREAD_MARK 0x0164616572746572ULL

/*
 * The translator sends this signal to its own threads, with one of these values, to interrupt a system call
 * and to tell the launcher that an exec has failed. The program never sees it.
 */
enum { RT_PRIVATE_SIGNAL = SIGFPE, RT_PRIVATE_INTERRUPT = 0x72747231, RT_PRIVATE_EXEC_FAILED };

static inline bool rt_is_private_signal(const siginfo_t *info, int value)
{
    return info->si_signo == RT_PRIVATE_SIGNAL && info->si_code == SI_QUEUE && info->si_errno == value;
}

#endif
