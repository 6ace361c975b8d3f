#include "record/hardware/machine.h"

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"
#include "record/process.h"
#include "record/software/check.h"

#include <linux/capability.h>
#include <stdio.h>
#include <sys/resource.h>

enum {
    PAGE_KB = 4,
    MOST_TRACE_PAGES = 1024,
    FEWEST_TRACE_PAGES = 32,
    FEWEST_RING_PAGES = 8,
    FEWEST_SIDEBAND_PAGES = 16
};

#define PT_FOLDER "bus/event_source/devices/intel_pt/"
#define found(finding, ...) rt_fail(finding, RETREAD_OK, __VA_ARGS__)

enum tree { SYSFS, PROCFS };

static FILE *open_in(enum tree tree, const char *name)
{
    const char *root = getenv(tree == SYSFS ? "SYSFS_PATH" : "PROCFS_PATH");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root ? root : tree == SYSFS ? "/sys" : "/proc", name);
    return fopen(path, "re");
}

/* What follows `key` on the first line that starts with it. The caller frees it. */
static char *read_field(enum tree tree, const char *name, const char *key)
{
    FILE *file = open_in(tree, name);
    RT_AUTO_FREE char *line = NULL;
    char *value = NULL;
    size_t capacity = 0;

    if (!file)
        return NULL;
    while (!value && getline(&line, &capacity, file) > 0)
        if (rt_starts_with(line, key))
            value = strdup(line + strlen(key));
    fclose(file);
    return value;
}

static long long read_number(enum tree tree, const char *name, const char *key, int base, long long absent)
{
    RT_AUTO_FREE char *text = read_field(tree, name, key);
    char *end = text;
    long long number = text ? strtoll(text, &end, base) : 0;
    return end == text ? absent : number;
}

static bool processor_says(const char *key, const char *word)
{
    RT_AUTO_FREE char *text = read_field(PROCFS, "cpuinfo", key);
    return text && strstr(text, word);
}

static bool is_capable(int capability)
{
    return read_number(PROCFS, "self/status", "CapEff:", 16, 0) >> capability & 1;
}

static int paranoia(void)
{
    return (int)read_number(PROCFS, "sys/kernel/perf_event_paranoid", "", 10, 2);
}

static const char *why_there_is_no_pt(void)
{
    if (processor_says("vendor_id", "AMD"))
        return "its processor is AMD's";
    if (processor_says("flags", " intel_pt"))
        return "the processor has it, but the kernel offers no intel_pt device";
    if (processor_says("flags", " hypervisor"))
        return "it is a virtual machine whose host does not pass PT on";
    return "its processor lacks it";
}

enum retread_status rt_read_pmu(struct rt_pmu *pmu, struct retread_error *error)
{
    if (read_number(SYSFS, PT_FOLDER "type", "", 10, -1) < 0)
        return rt_fail(
            error, RETREAD_ERR_UNSUPPORTED,
            "this machine has no Intel PT (%s); use an Intel processor from 2015 or later outside a "
            "virtual machine, or record user code in software with --backend emu",
            why_there_is_no_pt());
    *pmu = (struct rt_pmu){
        .mtc = read_number(SYSFS, PT_FOLDER "caps/mtc", "", 16, 0),
        .cyc = read_number(SYSFS, PT_FOLDER "caps/psb_cyc", "", 16, 0),
        .mtc_periods = read_number(SYSFS, PT_FOLDER "caps/mtc_periods", "", 16, 0),
        .psb_periods = read_number(SYSFS, PT_FOLDER "caps/psb_periods", "", 16, 0),
        .cyc_thresholds = read_number(SYSFS, PT_FOLDER "caps/cycle_thresholds", "", 16, 0),
        .filters = read_number(SYSFS, PT_FOLDER "nr_addr_filters", "", 10, 0),
    };
    return RETREAD_OK;
}

static enum retread_status check_pt(struct retread_error *finding)
{
    struct rt_pmu pmu;
    RT_TRY(rt_read_pmu(&pmu, finding));
    return found(finding, "timing with TSC%s%s, and %u address filters", pmu.mtc ? ", MTC" : "",
                 pmu.cyc ? ", CYC" : "", pmu.filters);
}

/* Debian's kernels have a level 3, which CAP_PERFMON does not overcome. */
static bool may_monitor(void)
{
    return is_capable(CAP_SYS_ADMIN) || (is_capable(CAP_PERFMON) && paranoia() <= 2);
}

static enum retread_status check_permission(struct retread_error *finding)
{
    if (paranoia() > 2 && !may_monitor())
        return rt_fail(finding, RETREAD_ERR_PERMISSION,
                       "you have no permission to use perf events (kernel.perf_event_paranoid is %d); run "
                       "'sudo sysctl kernel.perf_event_paranoid=2', or record as root",
                       paranoia());
    return found(finding, "you may trace your own programs (kernel.perf_event_paranoid is %d)", paranoia());
}

static enum retread_status check_kernel_tracing(struct retread_error *finding)
{
    struct rt_pmu pmu;
    if (rt_read_pmu(&pmu, NULL) != RETREAD_OK)
        return rt_fail(finding, RETREAD_ERR_UNSUPPORTED,
                       "the emulator runs only user code; trace the kernel on a machine with Intel PT");
    if ((paranoia() > 1 && !may_monitor()) || !is_capable(CAP_SYS_RAWIO))
        return rt_fail(finding, RETREAD_ERR_PERMISSION,
                       "you have no permission to trace the kernel and read its code; record as root");

    FILE *code = open_in(PROCFS, "kcore");
    if (!code)
        return rt_fail(finding, RETREAD_ERR_UNSUPPORTED,
                       "/proc/kcore, which holds the kernel's code, cannot be read; use a kernel that has "
                       "CONFIG_PROC_KCORE and is not locked down");
    fclose(code);
    return found(finding, "you may trace the kernel and copy its code");
}

static enum retread_status check_kernel_probes(struct retread_error *finding)
{
    if (read_number(SYSFS, "bus/event_source/devices/kprobe/type", "", 10, -1) < 0)
        return rt_fail(finding, RETREAD_ERR_UNSUPPORTED,
                       "this kernel offers no kprobe events; use one with CONFIG_KPROBE_EVENTS");
    if (!may_monitor())
        return rt_fail(finding, RETREAD_ERR_PERMISSION,
                       "you have no permission to set kernel probes; record as root, or with CAP_PERFMON");
    return found(finding, "a trigger may be a kernel function");
}

/* What a user may map for perf events, shared out among the CPUs. */
static uint64_t lockable_pages(void)
{
    struct rlimit limit;
    if (is_capable(CAP_IPC_LOCK) || paranoia() < 0 || getrlimit(RLIMIT_MEMLOCK, &limit) ||
        limit.rlim_cur == RLIM_INFINITY)
        return UINT32_MAX;
    uint64_t allowance = read_number(PROCFS, "sys/kernel/perf_event_mlock_kb", "", 10, 516);
    return (allowance + limit.rlim_cur / 1024 / sysconf(_SC_NPROCESSORS_ONLN)) / PAGE_KB;
}

/* The sideband ring has a header page. */
static uint64_t pages_needed(uint64_t trace_pages)
{
    return trace_pages + FEWEST_SIDEBAND_PAGES + 1;
}

uint64_t rt_trace_buffer_pages(uint64_t snapshot_size)
{
    uint64_t pages = snapshot_size ? 1 : MOST_TRACE_PAGES, lockable = lockable_pages();
    while (pages * PAGE_KB * 1024 < snapshot_size)
        pages *= 2;
    while (!snapshot_size && pages > FEWEST_TRACE_PAGES && pages_needed(pages) > lockable)
        pages /= 2;
    return pages;
}

uint64_t rt_sideband_pages(uint64_t snapshot_size)
{
    uint64_t pages = 8 * FEWEST_SIDEBAND_PAGES, trace_pages = rt_trace_buffer_pages(snapshot_size);
    while (pages > FEWEST_SIDEBAND_PAGES && trace_pages + pages + 1 > lockable_pages())
        pages /= 2;
    return pages;
}

uint64_t rt_fitting_ring_size(uint64_t wanted)
{
    uint64_t pages = rt_trace_buffer_pages(wanted), lockable = lockable_pages();

    while (pages > FEWEST_RING_PAGES && pages_needed(pages) > lockable)
        pages /= 2;
    return RT_MIN(wanted, pages * PAGE_KB * 1024);
}

static enum retread_status check_locked_memory(uint64_t snapshot_size, struct retread_error *finding)
{
    uint64_t pages = rt_trace_buffer_pages(snapshot_size), lockable = lockable_pages();
    if (pages_needed(pages) > lockable)
        return rt_fail(
            finding, RETREAD_ERR_LIMIT,
            "the buffers need %lu KB of locked memory on each CPU, and the locked-memory limit "
            "allows %lu KB; raise 'ulimit -l' or kernel.perf_event_mlock_kb, or give a smaller --snapshot",
            pages_needed(pages) * PAGE_KB, lockable * PAGE_KB);
    if (lockable == UINT32_MAX)
        return found(finding, "no limit applies to trace buffers");
    return found(finding, "up to %lu KB of buffers on each CPU", lockable * PAGE_KB);
}

enum retread_status rt_find_perf(char path[static PATH_MAX], struct retread_error *error)
{
    if (!rt_find_program("perf", path))
        return rt_fail(
            error, RETREAD_ERR_TOOL,
            "perf is not in PATH; install linux-perf (Debian), linux-tools-generic (Ubuntu) or perf");
    return RETREAD_OK;
}

static enum retread_status check_perf(struct retread_error *finding)
{
    char path[PATH_MAX], version[200];
    RT_TRY(rt_find_perf(path, finding));
    if (!rt_program_version(path, version, sizeof version))
        return rt_fail(finding, RETREAD_ERR_TOOL, "%s does not work (%s); install the perf for this kernel",
                       path, version);
    return found(finding, "%s (%s)", version, path);
}

enum retread_status rt_check_hardware(const struct retread_recorder_options *options,
                                      struct retread_error *error)
{
    char perf[PATH_MAX];
    RT_TRY(check_pt(error));
    RT_TRY(check_permission(error));
    if (options->flags & RETREAD_RECORDER_KERNEL)
        RT_TRY(check_kernel_tracing(error));
    RT_TRY(rt_find_perf(perf, error));
    return check_locked_memory(options->snapshot_size, error);
}

const char *retread_ability_name(enum retread_ability ability)
{
    static const char *const names[] = { "Intel PT",       "permission", "locked memory", "perf",
                                         "kernel tracing", "emulator",   "kernel probes" };
    return (size_t)ability < RT_COUNT(names) ? names[ability] : NULL;
}

enum retread_status retread_ability_check(enum retread_ability ability, struct retread_error *finding)
{
    switch (ability) {
    case RETREAD_ABILITY_PT: return check_pt(finding);
    case RETREAD_ABILITY_PERMISSION: return check_permission(finding);
    case RETREAD_ABILITY_LOCKED_MEMORY: return check_locked_memory(0, finding);
    case RETREAD_ABILITY_PERF: return check_perf(finding);
    case RETREAD_ABILITY_KERNEL_TRACING: return check_kernel_tracing(finding);
    case RETREAD_ABILITY_EMULATOR: return rt_check_software(finding);
    case RETREAD_ABILITY_KERNEL_PROBES: return check_kernel_probes(finding);
    }
    return rt_fail(finding, RETREAD_ERR_ARGUMENT, "there is no ability %d", ability);
}
