/* as_user plain|perfmon COMMAND...: runs it as nobody, with no capability or with CAP_PERFMON alone. */
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOBODY = 65534 };

static int keep_only(int capability)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[2] = { 0 };
    unsigned mask = CAP_TO_MASK(capability);

    sets[CAP_TO_INDEX(capability)] = (struct __user_cap_data_struct){ mask, mask, mask };
    return syscall(SYS_capset, &header, sets) ||
           prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0);
}

int main(int argc, char **argv)
{
    if (argc < 3 || prctl(PR_SET_KEEPCAPS, 1) || setgid(NOBODY) || setuid(NOBODY) ||
        (strcmp(argv[1], "perfmon") == 0 && keep_only(CAP_PERFMON)))
        return 125;
    execvp(argv[2], argv + 2);
    return 127;
}
