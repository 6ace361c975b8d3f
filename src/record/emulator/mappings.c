/* The program's mappings are among QEMU's own, at the same addresses. */
#include "record/emulator/emulation.h"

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

static char *skip_field(char *text)
{
    text += strcspn(text, " \n");
    return text + strspn(text, " ");
}

/* The kernel writes a newline in a name as \012. */
static void copy_path(const char *text, char path[static PATH_MAX])
{
    size_t length = 0;
    while (*text && *text != '\n' && length < PATH_MAX - 1) {
        bool newline = !strncmp(text, "\\012", 4);
        path[length++] = newline ? '\n' : *text;
        text += newline ? 4 : 1;
    }
    path[length] = '\0';
}

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH" */
static void parse_rest(char *line, struct rt_written_mapping *mapping, char path[static PATH_MAX])
{
    char *offset = skip_field(skip_field(line));

    mapping->offset = strtoull(offset, NULL, 16);
    copy_path(skip_field(skip_field(skip_field(offset))), path);
    mapping->path = path;
    if (*path == '/') {
        read_build_id(mapping);
    } else {
        strcpy(path, RT_ANONYMOUS);
        mapping->offset = mapping->start;
    }
}

bool rt_find_mapping(int32_t tid, uint64_t address, struct rt_written_mapping *mapping,
                     char path[static PATH_MAX])
{
    RT_AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    snprintf(path, PATH_MAX, "/proc/%d/maps", tid);
    FILE *maps = fopen(path, "re");
    if (!maps)
        return false;
    *mapping = (struct rt_written_mapping){ 0 };
    while (mapping->end <= address && getline(&line, &capacity, maps) > 0) {
        char *dash;
        mapping->start = strtoull(line, &dash, 16);
        mapping->end = strtoull(dash + 1, NULL, 16);
    }
    fclose(maps);
    if (address < mapping->start || address >= mapping->end)
        return false;
    parse_rest(line, mapping, path);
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
