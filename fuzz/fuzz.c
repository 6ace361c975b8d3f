/* What libFuzzer calls, and the surroundings of a target. */
#include "fuzz.h"

#include "base/array.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>

/* Of CPU time. libFuzzer's own limit is on wall time, which a busy machine would trip. */
enum { SECONDS_FOR_AN_INPUT = 10 };

static char scratch[PATH_MAX];
static RT_ARRAY(char *) written;
static FILE *sink;

void fuzz_fail(const char *file, int line, const char *claim, const char *detail)
{
    fprintf(stderr, "%s:%d: ERROR: not so: %s\n%s\n", file, line, claim, detail);
    abort();
}

bool fuzz_check_status(const char *file, int line, enum retread_status status,
                       const struct retread_error *error)
{
    if (status == RETREAD_OK || status == RETREAD_END)
        return status == RETREAD_OK;
    if (error->code != status || !error->message[0])
        fuzz_fail(file, line, "the failure is described", retread_status_text(status));
    if (status == RETREAD_ERR_MEMORY)
        fuzz_fail(file, line, "there is enough memory", error->message);
    return false;
}

static const char *scratch_path(const char *name)
{
    char *path;

    RT_EACH (known, &written)
        if (!strcmp(*known + strlen(scratch) + 1, name))
            return *known;
    REQUIRE(asprintf(&path, "%s/%s", scratch, name) > 0 && RT_PUSH(&written, path));
    return path;
}

const char *fuzz_file(const char *name, const void *bytes, size_t size)
{
    const char *path = scratch_path(name);

    /* Truncating would make some file systems write the old bytes to disk. */
    unlink(path);
    RT_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    REQUIRE(fd >= 0 && write(fd, bytes, size) == (ssize_t)size);
    return path;
}

static bool is_under(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (path[length] == '/' || !path[length]);
}

bool fuzz_is_inside(const char *path)
{
    return (is_under(path, scratch) || is_under(path, FUZZ_FIXTURES)) && !strstr(path, "/..");
}

FILE *fuzz_sink(void)
{
    return sink;
}

char *fuzz_text(const uint8_t *bytes, size_t size)
{
    char *text = calloc(size + 1, 1);
    REQUIRE(text);
    return memcpy(text, bytes, size);
}

static void remove_scratch(void)
{
    RT_EACH (path, &written)
        unlink(*path);
    rmdir(scratch);
}

static void report_hang(int signal)
{
    static const char message[] = "ERROR: this input takes too long\n";
    (void)signal, (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

/* libFuzzer takes this signal as a request to finish. */
static void finish(int signal)
{
    (void)signal, raise(SIGUSR1);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    snprintf(scratch, sizeof scratch, "%s/retread-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    sink = fopen("/dev/null", "w");
    REQUIRE(sink && mkdtemp(scratch));
    atexit(remove_scratch);
    setenv("TMPDIR", scratch, 1);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    unsetenv("DEBUGINFOD_URLS");
    signal(SIGPROF, report_hang);
    signal(SIGXCPU, finish);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_sec = SECONDS_FOR_AN_INPUT }, NULL);
    fuzz_one(bytes, size);
    setitimer(ITIMER_PROF, &(struct itimerval){ 0 }, NULL);
    return 0;
}
