#include "record/attach/clock.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/util.h"
#include "record/attach/ring.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

enum { ONE_PAGE = 4096 };

/* The thread sets its name to what it already is, and reads the time from the COMM record that this causes.
 */
enum retread_status rt_read_perf_clock(uint64_t *time, uint64_t *monotonic, struct retread_error *error)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attr,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .exclude_kernel = 1,
        .comm = 1,
        .sample_id_all = 1,
    };
    RT_AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    RT_AUTO_FREE struct perf_event_header *record = NULL;
    struct rt_ring ring;
    char name[16] = "";

    if (fd < 0)
        return rt_fail_errno(error, "cannot read perf's clock");
    RT_TRY(rt_ring_map(&ring, fd, ONE_PAGE, error));
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, name);
    if (monotonic)
        *monotonic = rt_monotonic_time();
    enum retread_status status = rt_ring_take(&ring, &record, error);
    rt_ring_unmap(&ring);
    if (!record)
        return status
                   ?: rt_fail(error, RETREAD_ERR_IO, "cannot read perf's clock: the kernel left no record");
    *time = rt_load((const char *)record + record->size - sizeof *time, sizeof *time);
    return RETREAD_OK;
}
