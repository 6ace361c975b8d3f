/* What a program finds at its start. */
#include "cases.h"

#include <sys/auxv.h>

static void show_file(const char *path)
{
    FILE *file = fopen(path, "r");
    CHECK(file);
    for (int byte; (byte = getc(file)) != EOF;)
        putchar(byte ? byte : '\n');
    fclose(file);
}

CASE(own_file_and_words)
{
    char path[4096] = { 0 };
    CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
    puts(path);
    show_file("/proc/self/cmdline");
    show_file("/proc/self/comm");
    show_file("/proc/self/environ");
    for (char **variable = environ; *variable; variable++)
        puts(*variable);
}

CASE(auxiliary_vector)
{
    extern char _start[];
    char **end = environ;

    while (*end)
        end++;
    for (const unsigned long *pair = (unsigned long *)(end + 1); pair[0]; pair += 2)
        SHOW(pair[0]);
    SHOW(getauxval(AT_ENTRY) == (unsigned long)_start);
    SHOW(getauxval(AT_HWCAP));
    SHOW(getauxval(AT_SECURE));
    puts((const char *)getauxval(AT_EXECFN));
}

CASE(limits_and_descriptors)
{
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        CHECK(!getrlimit(resource, &limit));
        printf("%d %lx %lx\n", resource, (unsigned long)limit.rlim_cur, (unsigned long)limit.rlim_max);
    }
    for (int fd = 0; fd < 100; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            SHOW(fd);
}

CASE(signal_state)
{
    sigset_t blocked, pending;
    stack_t stack;

    CHECK(!sigprocmask(SIG_BLOCK, NULL, &blocked) && !sigpending(&pending) && !sigaltstack(NULL, &stack));
    SHOW(stack.ss_flags);
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        CHECK(!sigaction(signal, NULL, &action));
        printf("%d %p %x %d %d\n", signal, (void *)action.sa_handler, action.sa_flags,
               sigismember(&blocked, signal), sigismember(&pending, signal));
    }
}

CASE(signal_state_after_exec)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGBUS);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    raise(SIGUSR1);
    raise(SIGBUS);
    signal(SIGFPE, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, _exit);
    exec_case("signal_state");
}

CASE(failed_exec)
{
    static char huge[200000];
    FILE *file = fopen("not-a-program", "w");

    fputs("\177ELF and no more", file);
    fclose(file);
    /* NOLINTNEXTLINE(cert-env33-c): it needs a shell */
    CHECK(!system("chmod +x not-a-program"));
    memset(huge, 'x', sizeof huge - 1);
    for (int round = 0; round < 3; round++) {
        SHOW((execl("/no/such/file", "x", NULL), errno));
        SHOW((execl("./not-a-program", "x", NULL), errno));
        SHOW((execl("/", "x", NULL), errno));
        SHOW((execl(program_path, huge, NULL), errno));
    }
    exec_case("signal_state");
}
