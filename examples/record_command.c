/* Records a command into perf.data, with the hardware if it works and otherwise with the emulator. */
#include <retread/record.h>

#include <stdio.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
    struct retread_recorder_options options = { .size = sizeof options, .command = argv + 1 };
    struct retread_recorder *recorder = NULL;
    struct retread_error error;
    int status;

    if (argc < 2) {
        fputs("usage: record_command COMMAND [ARGUMENT...]\n", stderr);
        return 2;
    }
    bool failed =
        retread_recorder_open(&options, &recorder, &error) || retread_recorder_run(recorder, &status, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else if (WIFSIGNALED(status))
        printf("recorded until signal %d\n", WTERMSIG(status));
    else
        printf("recorded until exit status %d\n", WEXITSTATUS(status));
    retread_recorder_close(recorder);
    return failed;
}
