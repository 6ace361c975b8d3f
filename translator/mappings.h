/* What is known of the mappings that hold code, and the system calls that change them. */
#ifndef TRANSLATOR_MAPPINGS_H
#define TRANSLATOR_MAPPINGS_H

#include "thread.h"

/* Beside enum rt_code_flags: the program has made it executable itself, so it may differ from its file. */
enum { CODE_WAS_WRITABLE = 1 << 8 };

/* Needs the mutex. Asks the recorder about an address that is new. */
unsigned mapping_flags(struct thread *thread, uint64_t address);

/* mmap(), munmap(), mremap(), mprotect(), madvise(), brk() and their kin. */
long memory_syscall(struct thread *thread, long number, uint64_t arguments[6]);

/* A program can write its own code through /proc/self/mem, whatever the protection. */
void note_opened_file(long fd, uint64_t path, uint64_t flags);
bool is_memory_file(uint64_t fd);
void note_memory_written(struct thread *thread, uint64_t start, uint64_t size);

#endif
