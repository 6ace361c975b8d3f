/* DynamoRIO's drcov, version 2: a table of modules as text, and then the blocks that ran, in binary. */
#include "base/error.h"
#include "base/util.h"
#include "views/coverage/write.h"

#include <inttypes.h>

enum { PAGE = 4096 };

struct drcov_block {
    uint32_t start; /* from the module's base */
    uint16_t size, module;
};

struct bounds {
    uint64_t base, end;
};

/* As the file was linked. One that is too wide for the format, such as a kernel, is cut to what ran. */
static struct bounds bounds_of(const struct rt_covered_module *module)
{
    struct bounds ran = { UINT64_MAX, 0 };

    RT_EACH (block, &module->blocks) {
        uint64_t address = rt_covered_address(module, block->offset);
        ran = (struct bounds){ RT_MIN(ran.base, address), RT_MAX(ran.end, address + block->size) };
    }
    struct bounds whole = { module->segments.count ? ran.base : 0, ran.end };
    RT_EACH (segment, &module->segments)
        whole = (struct bounds){ RT_MIN(whole.base, segment->address),
                                 RT_MAX(whole.end, segment->address + segment->size) };
    struct bounds chosen = whole.end - whole.base < UINT32_MAX - PAGE ? whole : ran;
    chosen.base -= chosen.base % PAGE;
    return chosen;
}

/* A block that was interrupted starts where a longer one does. */
static bool is_longest(const struct rt_covered_module *module, size_t index)
{
    const struct rt_covered_block *block = &module->blocks.items[index];
    return index + 1 == module->blocks.count || block[1].offset != block->offset;
}

static enum retread_status count(const struct retread_coverage *coverage, size_t *modules, size_t *blocks,
                                 struct retread_error *error)
{
    RT_EACH (module, &coverage->modules) {
        if (!(*module)->blocks.count)
            continue;
        struct bounds bounds = bounds_of(*module);
        if (bounds.end - bounds.base > UINT32_MAX || ++*modules > UINT16_MAX)
            return rt_fail(error, RETREAD_ERR_UNSUPPORTED,
                           "%s: drcov holds at most 65,535 modules of 4 GB each; choose some with --module",
                           (*module)->path);
        for (size_t i = 0; i < (*module)->blocks.count; i++)
            *blocks += is_longest(*module, i);
    }
    return RETREAD_OK;
}

static void write_module(const struct rt_covered_module *module, size_t id, struct rt_writer *out)
{
    struct bounds bounds = bounds_of(module);

    rt_write_format(out,
                    "%3zu, 0x%016" PRIx64 ", 0x%016" PRIx64 ", 0x0000000000000000, 0x00000000, 0x00000000, ",
                    id, bounds.base, bounds.end);
    rt_write_text(out, module->path);
    rt_write_char(out, '\n');
}

static void write_blocks(const struct rt_covered_module *module, size_t id, struct rt_writer *out)
{
    uint64_t base = bounds_of(module).base;

    for (size_t i = 0; i < module->blocks.count; i++) {
        const struct rt_covered_block *block = &module->blocks.items[i];
        struct drcov_block entry = { rt_covered_address(module, block->offset) - base, block->size, id };
        if (is_longest(module, i))
            rt_write(out, &entry, sizeof entry);
    }
}

enum retread_status rt_write_drcov(const struct retread_coverage *coverage, struct rt_writer *out,
                                   struct retread_error *error)
{
    size_t modules = 0, blocks = 0, id = 0;

    RT_TRY(count(coverage, &modules, &blocks, error));
    rt_write_format(out,
                    "DRCOV VERSION: 2\nDRCOV FLAVOR: retread\nModule Table: version 2, count %zu\n"
                    "Columns: id, base, end, entry, checksum, timestamp, path\n",
                    modules);
    RT_EACH (module, &coverage->modules)
        if ((*module)->blocks.count)
            write_module(*module, id++, out);
    rt_write_format(out, "BB Table: %zu bbs\n", blocks);
    id = 0;
    RT_EACH (module, &coverage->modules)
        if ((*module)->blocks.count)
            write_blocks(*module, id++, out);
    return RETREAD_OK;
}
