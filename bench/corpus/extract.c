/*
 * usage: bench_extract RECORDING
 * Writes what a decoder without perf.data needs into the current folder: trace.pt, the raw stream of the
 * recording's only thread; root/, with a copy of each file whose code ran; and maps.txt, a line "ADDRESS SIZE
 * OFFSET PATH" for each mapping of those.
 */
#include <retread/flow.h>

#include <err.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_MAPPINGS = 256 };

static struct retread_error error;

static void check(enum retread_status status)
{
    if (status != RETREAD_OK)
        errx(1, "%s", error.message);
}

static FILE *create(char *path)
{
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) && errno != EEXIST)
            err(1, "%s", path);
    }
    FILE *file = fopen(path, "we");
    if (!file)
        err(1, "%s", path);
    return file;
}

static void finish(FILE *file)
{
    if (ferror(file) || fclose(file))
        err(1, "cannot write");
}

static void write_trace(const struct retread_recording *recording)
{
    static uint8_t buffer[1 << 16];
    const struct retread_stretch *stretch = retread_recording_stretch(recording, 0);
    FILE *file = create((char[]){ "trace.pt" });

    if (!stretch || retread_recording_stretch(recording, 1))
        errx(1, "the recording must have one thread, and no loss");
    for (uint64_t done = 0, size; done < stretch->size; done += size) {
        size = stretch->size - done < sizeof buffer ? stretch->size - done : sizeof buffer;
        check(retread_recording_read(recording, 0, done, buffer, size, &error));
        fwrite(buffer, 1, size, file);
    }
    finish(file);
}

static void write_mapping(const struct retread_mapping *mapping, FILE *maps)
{
    const char *name = retread_binary_path(mapping->binary);
    struct retread_section *section;
    const uint8_t *bytes;
    uint64_t size;
    char path[PATH_MAX];

    /* Code that has no file of its own, such as the vdso, gets one. */
    if (*name == '/')
        snprintf(path, sizeof path, "root%s", name);
    else
        snprintf(path, sizeof path, "root/code-%lx", mapping->start);
    check(retread_binary_section(mapping->binary, &section, &error));
    check(retread_section_map(section, &bytes, &size, &error));

    FILE *copy = create(path);
    fwrite(bytes, 1, size, copy);
    finish(copy);
    check(retread_section_unmap(section, &error));
    fprintf(maps, "%lx %lx %lx %s\n", mapping->start, mapping->end - mapping->start, mapping->offset,
            path + strlen("root"));
}

static void write_code(const struct retread_recording *recording, struct retread_flow *flow)
{
    const struct retread_image *image = retread_recording_image(recording);
    const struct retread_mapping *seen[MOST_MAPPINGS];
    const struct retread_record *record;
    FILE *maps = create((char[]){ "maps.txt" });
    size_t count, seen_count = 0;
    enum retread_status status;

    while ((status = retread_flow_next(flow, &record, &count, &error)) == RETREAD_OK) {
        for (; count--; record++) {
            if (record->kind != RETREAD_RECORD_BLOCKS)
                continue;
            uint64_t address = record->bias + record->blocks[0]->offset;
            size_t i = 0;
            while (i < seen_count && (address < seen[i]->start || address >= seen[i]->end))
                i++;
            if (i < seen_count)
                continue;
            uint64_t view = retread_image_view(image, record->pid, record->time).id;
            if (i == MOST_MAPPINGS || !(seen[seen_count++] = retread_image_find(image, view, address)))
                errx(1, "cannot list the mapping at 0x%lx", address);
            write_mapping(seen[i], maps);
        }
    }
    check(status == RETREAD_END ? RETREAD_OK : status);
    finish(maps);
}

int main(int argc, char **argv)
{
    struct retread_recording *recording;
    struct retread_flow *flow;

    if (argc != 2)
        errx(2, "usage: bench_extract RECORDING");
    check(retread_recording_open(argv[1], NULL, &recording, &error));
    check(retread_flow_open(recording, NULL, &flow, &error));
    write_trace(recording);
    write_code(recording, flow);
    retread_flow_close(flow);
    retread_recording_close(recording);
    return 0;
}
