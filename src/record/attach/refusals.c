#include "record/attach/refusals.h"

#include "base/error.h"
#include "base/util.h"

#include <errno.h>

enum { ANY_EVENT = RT_KPROBE | RT_UPROBE };

static const struct refusal {
    unsigned attachments;
    int number;
    enum retread_status status;
    const char *text;
} refusals[] = {
    { RT_KPROBE, ENOENT, RETREAD_ERR_NOT_FOUND,
      "the kernel has no code there. Addresses change at each boot: look the function up again with 'retread "
      "probe resolve', or write FILE:ADDRESS for a program's code" },
    { RT_KPROBE, EILSEQ, RETREAD_ERR_ARGUMENT,
      "that is inside an instruction. Take the offset from a disassembly; in most functions the second "
      "instruction is at +5" },
    { RT_KPROBE, EINVAL, RETREAD_ERR_UNSUPPORTED,
      "the kernel allows no probe there: it is not code, is not traceable, or is listed in "
      "/sys/kernel/debug/kprobes/blacklist. Probe a function that calls it" },
    { RT_KPROBE, EADDRNOTAVAIL, RETREAD_ERR_MISMATCH,
      "several kernel symbols have that name. Give the address of one, from /proc/kallsyms" },
    { RT_KPROBE, E2BIG, RETREAD_ERR_LIMIT, "the name is too long for this kernel. Give its address" },
    { RT_KPROBE, EBUSY, RETREAD_ERR_UNSUPPORTED,
      "the kernel patches that instruction itself. Probe one before or after it" },
    { RT_KPROBE, EACCES, RETREAD_ERR_PERMISSION,
      "a kernel probe needs privilege. Run as root, or with CAP_PERFMON while the sysctl "
      "kernel.perf_event_paranoid is at most 2" },
    { RT_KPROBE, ENODEV, RETREAD_ERR_UNSUPPORTED,
      "this kernel offers no kprobe events. Use one built with CONFIG_KPROBE_EVENTS, or probe the program's "
      "side of the system call, as in libc.so.6:read" },
    { RT_UPROBE, ENOENT, RETREAD_ERR_NOT_FOUND,
      "the file is gone, or this kernel lacks CONFIG_UPROBE_EVENTS. Check the path, or use a breakpoint" },
    { RT_UPROBE, EINVAL, RETREAD_ERR_ARGUMENT,
      "that is no instruction of a regular file. Check the location with 'retread probe resolve'" },
    { RT_UPROBE, EACCES, RETREAD_ERR_PERMISSION,
      "a uprobe needs root (CAP_SYS_ADMIN). Use a breakpoint, which needs no privilege" },
    { ANY_EVENT, EPERM, RETREAD_ERR_PERMISSION,
      "a security policy forbids it. Run as root outside the container, or without kernel lockdown" },
    { ANY_EVENT, EMFILE, RETREAD_ERR_LIMIT,
      "it takes a descriptor for each thread on each CPU. Raise the limit with 'ulimit -n'" },
    { ANY_EVENT, ENOSYS, RETREAD_ERR_UNSUPPORTED,
      "this kernel has no perf events. Use one built with CONFIG_PERF_EVENTS" },
    { ANY_EVENT | RT_PTRACE, ESRCH, RETREAD_ERR_NOT_FOUND, "the process has ended. Check its id" },
    { RT_BREAKPOINT, ENOSPC, RETREAD_ERR_LIMIT,
      "a thread has only four hardware breakpoints. Name fewer functions, by adding the parameters or "
      "writing FILE:ADDRESS, or end the tool that holds the others" },
    { RT_BREAKPOINT, EINVAL, RETREAD_ERR_UNSUPPORTED,
      "the kernel refuses a breakpoint at that address. Check the location with 'retread probe resolve'" },
    { RT_BREAKPOINT, EIO, RETREAD_ERR_UNSUPPORTED,
      "this machine has no debug registers. Use a uprobe, or record with the emulator" },
    { RT_PTRACE, EPERM, RETREAD_ERR_PERMISSION,
      "the process may not be traced. End any debugger that holds it, and run as root or lower the sysctl "
      "kernel.yama.ptrace_scope" },
};

enum retread_status rt_fail_to_attach(const struct retread_probe *probe, enum rt_attachment how, int number,
                                      struct retread_error *error)
{
    const char *place = retread_probe_text(probe) ?: "retread_snapshot()";

    for (size_t i = 0; i < RT_COUNT(refusals); i++)
        if ((refusals[i].attachments & how) && refusals[i].number == number)
            return rt_fail(error, refusals[i].status, "cannot attach to '%.300s' (%s): %s", place,
                           strerrorname_np(number), refusals[i].text);
    errno = number;
    return rt_fail_errno(error, "cannot attach to '%.300s'", place);
}
