#include "plugin.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>

int qemu_plugin_version = 1;

struct rt_area *area;
struct rt_area_setup setup;
int area_id;

void out_of_memory(void)
{
    fputs("retread: the emulator's plugin is out of memory\n", stderr);
    _exit(1);
}

static const char *argument(const char *key, int count, char **arguments)
{
    size_t length = strlen(key);
    for (int i = 0; i < count; i++)
        if (!strncmp(arguments[i], key, length) && arguments[i][length] == '=')
            return arguments[i] + length + 1;
    return NULL;
}

static int refuse(const char *reason)
{
    fprintf(stderr, "retread: %s\n", reason);
    return -1;
}

/*
 * QEMU maps its buffer of translated code next, and calls a plugin directly only from within 2 GB. So the
 * area, which can be larger than that, leaves a gap for it.
 */
static struct rt_area *attach_area(void)
{
    enum { GAP = 1 << 30 };
    void *gap = mmap(NULL, GAP, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct rt_area *attached = shmat(area_id, NULL, 0);

    if (gap != MAP_FAILED)
        munmap(gap, GAP);
    /* Under 'ulimit -v', there may be no room for both. */
    return attached != MAP_FAILED ? attached : shmat(area_id, NULL, 0);
}

int qemu_plugin_install(uint64_t id, const void *information, int count, char **arguments)
{
    const char *id_text = argument("area", count, arguments), *name = argument("name", count, arguments);

    (void)information;
    if (!id_text || !name)
        return refuse("this plugin works only under 'retread record'");
    prctl(PR_SET_NAME, name);
    area_id = (int)strtol(id_text, NULL, 10);
    area = attach_area();
    if (area == MAP_FAILED) /* If the recorder has just gone, the program runs on without it. */
        return errno == EINVAL || errno == EIDRM ? 0 : refuse("cannot map the memory that holds the trace");
    if (area->magic != RT_AREA_MAGIC)
        return refuse("the plugin belongs to another version of retread: install both again");
    setup = area->setup;
    RT_STORE(area->plugin_loaded, 1);
    madvise(area, rt_area_size(&setup), MADV_DONTDUMP);

    messages_install();
    threads_install(name);
    syscalls_install(id);
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    return 0;
}
