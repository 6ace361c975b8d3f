#include "cases.h"

#include <spawn.h>
#include <sys/mount.h>
#include <sys/stat.h>

/* The tests count its calls, to see that each process was recorded. */
__attribute__((noinline)) void marker(void)
{
    puts("marker");
}

CASE(_marked)
{
    marker();
    exit(7);
}

static void in_child(void (*run)(void))
{
    pid_t child = fork();
    if (!child) {
        run();
        _exit(3);
    }
    SHOW(status_of(child));
}

static void exec_marked(void)
{
    exec_case("_marked");
}

CASE(fork)
{
    in_child(marker);
    in_child(exec_marked);
}

CASE(vfork)
{
    static volatile int shared;

    for (int round = 0; round < 3; round++) {
        pid_t child = vfork();
        if (!child) {
            shared++;
            signal(SIGUSR1, SIG_IGN);
            if (round == 1)
                exec_marked();
            if (round == 2)
                *(volatile int *)8 = 0;
            _exit(5);
        }
        SHOW(status_of(child));
    }
    SHOW(shared);
    SHOW(signal(SIGUSR1, SIG_DFL));
    marker();
}

CASE(posix_spawn)
{
    char *words[] = { program_path, "_marked", NULL };
    pid_t child;

    SHOW(posix_spawn(&child, "/no/such/file", NULL, NULL, words, environ));
    for (int round = 0; round < 20; round++) {
        CHECK(!posix_spawn(&child, program_path, NULL, NULL, words, environ));
        SHOW(status_of(child));
    }
}

static void *exec_in_thread(void *unused)
{
    exec_marked();
    return unused;
}

static void exec_beside_others(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, exec_in_thread, NULL);
    for (;;)
        pause();
}

CASE(exec_from_a_thread)
{
    in_child(exec_beside_others);
}

static void *allocate_for_ever(void *unused)
{
    for (;;) {
        munmap(map_pages(1, PROT_READ | PROT_EXEC), PAGE);
        usleep(50);
    }
    return unused;
}

CASE(fork_beside_threads)
{
    pthread_t thread;

    pthread_create(&thread, NULL, allocate_for_ever, NULL);
    for (int round = 0; round < 20; round++)
        in_child(marker);
}

CASE(daemon)
{
    int ends[2];
    char byte;

    CHECK(!pipe(ends));
    if (!fork()) {
        CHECK(!daemon(1, 1));
        exec_marked();
    }
    close(ends[1]);
    SHOW(read(ends[0], &byte, 1));
}

CASE(closing_every_descriptor)
{
    pid_t child = fork();

    if (!child) {
        for (int fd = 0; fd < 1024; fd++)
            close(fd);
        exec_marked();
    }
    SHOW(status_of(child));
}

static void be_first_process(void)
{
    SHOW(getpid());
    kill(1, SIGTERM); /* which it ignores */
    in_child(exec_marked);
    exec_marked();
}

static void enter_namespaces(void)
{
    CHECK(!unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC));
    in_child(be_first_process);
}

CASE(namespaces)
{
    in_child(enter_namespaces);
}

/* The program must be static. */
static void enter_empty_root(void)
{
    int program = open(program_path, O_RDONLY | O_CLOEXEC);

    mkdir("empty", 0700);
    CHECK((!geteuid() || !unshare(CLONE_NEWUSER)) && !chroot("empty") && !chdir("/"));
    in_child(marker);
    syscall(SYS_execveat, program, "", (char *[]){ "x", "_marked", NULL }, environ, AT_EMPTY_PATH);
}

CASE(chroot)
{
    in_child(enter_empty_root);
}

static int run_on_own_stack(void *unused)
{
    marker();
    return unused ? 0 : 4;
}

CASE(clone_with_a_stack)
{
    uint8_t *top = map_pages(16, PROT_READ | PROT_WRITE) + 16 * PAGE;

    SHOW(status_of(clone(run_on_own_stack, top, SIGCHLD, NULL)));
    SHOW(status_of(clone(run_on_own_stack, top, CLONE_VM, NULL)));
}

CASE(stopped_and_continued)
{
    int status;
    pid_t child = fork();

    if (!child) {
        raise(SIGSTOP);
        exec_marked();
    }
    CHECK(waitpid(child, &status, WUNTRACED) == child);
    SHOW(status);
    kill(child, SIGCONT);
    SHOW(status_of(child));
}
