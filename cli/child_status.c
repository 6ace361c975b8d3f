#include "child_status.h"
#include "cli.h"

#include <signal.h>
#include <sys/wait.h>

int cli_end_like_child(int own_status, int wait_status, bool was_interrupted)
{
    int fatal_signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;

    /* A shell takes any exit status, even 130, to mean that Ctrl-C was handled, and goes on with its loop. */
    if (was_interrupted && fatal_signal == SIGINT) {
        fflush(NULL);
        signal(SIGINT, SIG_DFL);
        raise(SIGINT);
    }
    if (own_status != CLI_DONE)
        return own_status;
    return fatal_signal ? 128 + fatal_signal : WEXITSTATUS(wait_status);
}
