/*
 * Takes retread's arguments, and runs the command once undisturbed, then once with each of its allocations
 * failing. It prints a line for each run that neither gave the same result nor failed for lack of memory,
 * with the addresses of the allocation's callers, and then the totals. The current folder must be empty:
 * the files that a run leaves there are part of its result.
 */
#include "allocators.h"

#include "base/util.h"

#include <dirent.h>
#include <err.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <zlib.h>

enum { MOST_SECONDS = 20, LEAKED = 99 };

struct result {
    int wait_status;
    unsigned long output, files; /* checksums */
    char messages[8192];
};

int __real_main(int count, char **words);
extern char __executable_start[];
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));
int __lsan_do_recoverable_leak_check(void) __attribute__((weak));

static struct allocations *shared;

/* A search for leaks takes far longer than a run, so it is made only if more is left than usual. */
static bool leaks(size_t before)
{
    ptrdiff_t left = __sanitizer_get_current_allocated_bytes() - before;
    if (shared->doomed && left == shared->bytes_left)
        return false;
    if (__lsan_do_recoverable_leak_check())
        return true;
    shared->bytes_left = left;
    return false;
}

static _Noreturn void be_command(int count, char **words, int output, int messages)
{
    size_t before = __lsan_do_recoverable_leak_check ? __sanitizer_get_current_allocated_bytes() : 0;

    dup2(output, STDOUT_FILENO);
    dup2(messages, STDERR_FILENO);
    setrlimit(RLIMIT_CPU, &(struct rlimit){ MOST_SECONDS, MOST_SECONDS });
    allocations = shared;
    int status = __real_main(count, words);
    fflush(stdout);
    _exit(__lsan_do_recoverable_leak_check && leaks(before) ? LEAKED : status);
}

static unsigned long checksum_of(int fd, unsigned long checksum)
{
    uint8_t bytes[1 << 14];

    lseek(fd, 0, SEEK_SET);
    for (ssize_t count; (count = read(fd, bytes, sizeof bytes)) > 0;)
        checksum = crc32(checksum, bytes, count);
    return checksum;
}

static unsigned long take_files(void)
{
    DIR *folder = opendir(".");
    unsigned long sum = 0;

    if (!folder)
        err(1, "opendir");
    for (const struct dirent *entry; (entry = readdir(folder));) {
        RT_AUTO_CLOSE int fd = open(entry->d_name, O_RDONLY);
        if (!unlink(entry->d_name))
            sum += checksum_of(fd, crc32(0, (const uint8_t *)entry->d_name, strlen(entry->d_name)));
    }
    closedir(folder);
    return sum;
}

static struct result run(int count, char **words, size_t doomed)
{
    RT_AUTO_CLOSE int output = memfd_create("output", 0);
    RT_AUTO_CLOSE int messages = memfd_create("messages", 0);
    struct result result = { 0 };

    shared->doomed = doomed;
    shared->count = 0;
    fflush(stdout);
    pid_t child = fork();
    if (!child)
        be_command(count, words, output, messages);
    if (child < 0 || waitpid(child, &result.wait_status, 0) < 0 ||
        pread(messages, result.messages, sizeof result.messages - 1, 0) < 0)
        err(1, "cannot run the command");
    result.output = checksum_of(output, 0);
    result.files = take_files();
    return result;
}

/* NULL if it has none. */
static const char *fault_of(const struct result *result, const struct result *usual)
{
    if (!WIFEXITED(result->wait_status) || strstr(result->messages, "Sanitizer") ||
        strstr(result->messages, "runtime error"))
        return WEXITSTATUS(result->wait_status) == LEAKED ? "leaks" : "crashes";
    if (!result->wait_status)
        return result->output != usual->output || result->files != usual->files ? "gives another result"
               : strcmp(result->messages, usual->messages) != 0                 ? "says something else"
                                                                                : NULL;
    if (WEXITSTATUS(result->wait_status) != 1 ||
        !(strstr(result->messages, "out of memory") || strstr(result->messages, "Cannot allocate memory")))
        return "blames something else";
    return result->files ? "leaves files" : NULL;
}

static void report(const char *fault, struct result *result)
{
    printf("%s\t", fault);
    for (int i = 0; i < shared->caller_count; i++)
        printf("%#tx ", (char *)shared->callers[i] - __executable_start - 1);
    for (char *end = result->messages; (end = strpbrk(end, "\n\t"));)
        *end = '|';
    printf("\t%s\n", result->messages);
}

int __wrap_main(int count, char **words)
{
    size_t doomed = 1, failures = 0;

    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        err(1, "mmap");
    backtrace(shared->callers, 1); /* which loads a library the first time */
    struct result usual = run(count, words, 0);
    if (usual.wait_status)
        errx(1, "the undisturbed run failed:\n%s", usual.messages);

    for (;; doomed++) {
        struct result result = run(count, words, doomed);
        const char *fault = fault_of(&result, &usual);
        if (fault)
            report(fault, &result);
        failures += result.wait_status != 0;
        if (shared->count < doomed)
            break;
    }
    printf("%zu allocations, %zu failures\n", doomed - 1, failures);
    return 0;
}
