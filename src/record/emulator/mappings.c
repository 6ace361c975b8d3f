/* The program's mappings are among QEMU's own, at the same addresses. */
#include "record/emulator/emulation.h"
#include "record/maps.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <stdio.h>

static void read_build_id(struct rt_written_mapping *mapping)
{
    RT_AUTO_CLOSE int fd = open(mapping->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    Elf *elf = fd < 0 || elf_version(EV_CURRENT) == EV_NONE ? NULL : elf_begin(fd, ELF_C_READ, NULL);
    const void *id;
    ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;

    if (size > 0) {
        mapping->build_id_size = RT_MIN(size, RT_WRITER_BUILD_ID);
        memcpy(mapping->build_id, id, mapping->build_id_size);
    }
    elf_end(elf);
}

bool rt_find_mapping(int32_t tid, uint64_t address, struct rt_written_mapping *mapping,
                     char path[static PATH_MAX])
{
    RT_AUTO_MAPS struct rt_maps maps = rt_maps_open(tid);
    struct rt_maps_entry entry = { .path = "" };

    while (entry.end <= address)
        if (!rt_maps_next(&maps, &entry))
            return false;
    if (address < entry.start)
        return false;

    bool has_file = *entry.path == '/';
    snprintf(path, PATH_MAX, "%s", has_file ? entry.path : RT_ANONYMOUS);
    *mapping =
        (struct rt_written_mapping){ entry.start, entry.end, has_file ? entry.offset : entry.start, path };
    if (has_file)
        read_build_id(mapping);
    return true;
}

struct retread_binary *rt_binary_of(struct rt_emulation *emulation, const struct rt_written_mapping *mapping)
{
    struct retread_binary *binary = NULL;
    retread_image_binary(emulation->image, mapping->path, mapping->build_id, mapping->build_id_size, &binary,
                         NULL);
    return binary;
}

void rt_find_function(struct rt_emulation *emulation, const struct rt_traced *traced,
                      struct rt_request *request)
{
    struct rt_written_mapping mapping;
    char path[PATH_MAX];

    request->start = request->end = request->address;
    if (!emulation->image || !rt_find_mapping(traced->tid, request->address, &mapping, path))
        return;
    struct retread_binary *binary = rt_binary_of(emulation, &mapping);
    uint64_t bias = mapping.start - mapping.offset;
    const struct rt_extent *extent =
        binary ? rt_functions_find(&emulation->functions, binary, request->address - bias) : NULL;
    if (extent && extent->kind != RT_EXTENT_UNBOUNDED) {
        request->start = extent->start + bias;
        request->end = extent->end + bias;
    }
}
