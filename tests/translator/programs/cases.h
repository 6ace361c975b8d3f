/* A test program is a list of cases. Its argument names the one to run, and without one it lists them. */
#ifndef CASES_H
#define CASES_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096 };

static struct {
    const char *name;
    void (*run)(void);
} cases[64];
static int case_count;
static char *program_path;

#define CASE(function)                                                                                       \
    static void case_##function(void);                                                                       \
    __attribute__((constructor)) static void add_##function(void)                                            \
    {                                                                                                        \
        cases[case_count].name = #function;                                                                  \
        cases[case_count++].run = case_##function;                                                           \
    }                                                                                                        \
    static void case_##function(void)

#define CHECK(condition)                                                                                     \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "%s:%d: not %s (%s)\n", __FILE__, __LINE__, #condition, strerror(errno));        \
            _exit(99);                                                                                       \
        }                                                                                                    \
    } while (0)

#define SHOW(value) printf("%s = %#lx\n", #value, (unsigned long)(value))
#define REGISTER(context, name) (((ucontext_t *)(context))->uc_mcontext.gregs[REG_##name])

static inline void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = { 0 };
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | flags;
    CHECK(!sigaction(signal, &action, NULL));
}

static inline int status_of(pid_t child)
{
    int status;
    CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) == child);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static inline uint8_t *map_pages(size_t pages, int protection)
{
    void *memory = mmap(NULL, pages * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return (uint8_t *)memory;
}

static inline void start_timer(long microseconds)
{
    struct itimerval timer = { { 0, microseconds }, { 0, microseconds } };
    CHECK(!setitimer(ITIMER_REAL, &timer, NULL));
}

/* Runs this program again. The name may start with an underscore, which keeps a case out of the list. */
static inline void exec_case(const char *name)
{
    execl(program_path, program_path, name, NULL);
}

int main(int count, char **words)
{
    program_path = words[0];
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; i < case_count; i++) {
        if (count == 1 && cases[i].name[0] != '_')
            puts(cases[i].name);
        if (count > 1 && !strcmp(cases[i].name, words[1])) {
            cases[i].run();
            return 0;
        }
    }
    return count > 1 ? 98 : 0;
}

#endif
