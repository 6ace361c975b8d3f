/* Whether this machine lets the software recorder work, for `doctor`. */
#include "record/software/check.h"

#include "base/error.h"
#include "base/util.h"
#include "record/process.h"
#include "record/software/preemptions.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>

/* The child waits at its gate, and never runs the program. */
static enum retread_status try_ptrace(struct retread_error *finding)
{
    pid_t child = 0;
    int gate = -1;
    enum retread_status status = rt_start_held("true", (char *[]){ "true", NULL }, &child, &gate, finding);

    if (status == RETREAD_OK && ptrace(PTRACE_SEIZE, child, NULL, NULL))
        status = rt_fail(finding, RETREAD_ERR_PERMISSION,
                         "ptrace is refused (%s), which it needs for a moment at each exec; set the sysctl "
                         "kernel.yama.ptrace_scope to at most 1, or allow ptrace in the container",
                         strerror(errno));
    if (child > 0) {
        kill(child, SIGKILL);
        rt_wait_for(child);
    }
    rt_close_at(&gate);
    return status;
}

enum retread_status rt_check_software(struct retread_error *finding)
{
    RT_TRY(try_ptrace(finding));
    return rt_fail(finding, RETREAD_OK, "built in%s",
                   rt_preemptions_are_allowed() ? ""
                                                : "; it cannot show preemption, since perf events are refused");
}
