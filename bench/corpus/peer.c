/*
 * usage: bench_peer blocks|insns FOLDER
 * Counts the instructions in what bench_extract wrote, with libipt's block decoder or its instruction
 * decoder. It uses libipt in the fastest way that it offers: cached sections, which keep their decoded
 * blocks, and no output.
 */
#include <err.h>
#include <fcntl.h>
#include <intel-pt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int checked(int status, const char *what)
{
    if (status < 0 && status != -pte_eos)
        errx(1, "%s: %s", what, pt_errstr(pt_errcode(status)));
    return status;
}

static void add_code(struct pt_image *image)
{
    struct pt_image_section_cache *sections = pt_iscache_alloc("code");
    FILE *maps = fopen("maps.txt", "re");
    char line[PATH_MAX], path[PATH_MAX + sizeof "root"];

    if (!maps)
        err(1, "maps.txt");
    checked(pt_iscache_set_limit(sections, UINT64_MAX), "the section cache");
    while (fgets(line, sizeof line, maps)) {
        char *rest = line;
        uint64_t address = strtoull(rest, &rest, 16), size = strtoull(rest, &rest, 16);
        uint64_t offset = strtoull(rest, &rest, 16);
        snprintf(path, sizeof path, "root%.*s", (int)strcspn(rest + 1, "\n"), rest + 1);
        int section = checked(pt_iscache_add_file(sections, path, offset, size, address), path);
        checked(pt_image_add_cached(image, sections, section, NULL), path);
    }
    fclose(maps);
}

static uint64_t count_by_block(const struct pt_config *config)
{
    struct pt_block_decoder *decoder = pt_blk_alloc_decoder(config);
    struct pt_event event;
    struct pt_block block;
    uint64_t count = 0;

    add_code(pt_blk_get_image(decoder));
    int status = pt_blk_sync_forward(decoder);
    while (status >= 0) {
        block.ninsn = 0;
        status = status & pts_event_pending ? pt_blk_event(decoder, &event, sizeof event)
                                            : pt_blk_next(decoder, &block, sizeof block);
        count += block.ninsn;
    }
    checked(status, "the block decoder");
    return count;
}

static uint64_t count_by_instruction(const struct pt_config *config)
{
    struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);
    struct pt_event event;
    struct pt_insn instruction;
    uint64_t count = 0;

    add_code(pt_insn_get_image(decoder));
    int status = pt_insn_sync_forward(decoder);
    while (status >= 0) {
        instruction.iclass = ptic_error;
        status = status & pts_event_pending ? pt_insn_event(decoder, &event, sizeof event)
                                            : pt_insn_next(decoder, &instruction, sizeof instruction);
        count += instruction.iclass != ptic_error;
    }
    checked(status, "the instruction decoder");
    return count;
}

int main(int argc, char **argv)
{
    struct pt_config config = { .size = sizeof config };
    struct stat about;

    if (argc != 3)
        errx(2, "usage: bench_peer blocks|insns FOLDER");

    int trace = chdir(argv[2]) ? -1 : open("trace.pt", O_RDONLY | O_CLOEXEC);
    if (trace < 0 || fstat(trace, &about) ||
        (config.begin = mmap(NULL, about.st_size, PROT_READ, MAP_SHARED | MAP_POPULATE, trace, 0)) ==
            MAP_FAILED)
        err(1, "%s/trace.pt", argv[2]);
    config.end = config.begin + about.st_size;
    printf("instructions %lu\n",
           strcmp(argv[1], "insns") ? count_by_block(&config) : count_by_instruction(&config));
    return 0;
}
