#include "views/profile/sites.h"

#include "base/util.h"
#include "image/binary.h"

#include <limits.h>

/* It has no padding, because it is a key. */
struct spot {
    const struct retread_inline *inlined;
    const char *file;
    uint32_t line, function;
};

static uint32_t add_site(struct rt_sites *sites, uint32_t outer, const struct rt_function *function,
                         struct retread_profile_row like, struct rt_row_details details)
{
    struct retread_binary *binary = function->shown.binary;
    struct rt_build_id_text build_id = rt_binary_build_id_text(binary);
    uint32_t row;

    like.build_id = build_id.hex;
    like.path = binary ? retread_binary_path(binary) : rt_function_module(&function->shown);
    if (sites->profile->options.by == RETREAD_BY_MODULE)
        like.linker_name = details.qualifier = details.folded_names = "";
    if (sites->profile->options.by != RETREAD_BY_LINE || !like.file) {
        like.file = "";
        like.line = 0;
    }
    if (!rt_profile_detailed_row(sites->profile, &like, details, &row) || !RT_EXTEND(&sites->by_id, 1))
        return 0;

    uint64_t *id = rt_map_insert(&sites->ids, (uint64_t)outer << 32 | row);
    if (id && !*id && RT_PUSH(&sites->by_id, (struct rt_site){ outer, row }))
        *id = sites->by_id.count - 1;
    return id ? *id : 0;
}

static uint32_t site_of_spot(struct rt_sites *sites, const struct spot *spot)
{
    const struct rt_function *function = sites->functions->by_id.items[spot->function];
    const struct retread_inline *chain[RT_DEEPEST_INLINING];
    size_t count = 0;
    uint32_t site = 0;

    for (const struct retread_inline *inlined = spot->inlined; inlined && count < RT_COUNT(chain);
         inlined = inlined->caller)
        chain[count++] = inlined;
    RT_AUTO_WRITER struct rt_writer folded_names = { 0 };
    struct rt_row_details details = { "", "" };
    char qualifier[NAME_MAX + sizeof "@:4294967295"];
    if (function->identity) {
        rt_write_folded_names(&folded_names, function->shown.binary, function->identity->entry);
        details.qualifier = rt_identity_qualifier(function->identity);
        if ((folded_names.start || folded_names.failure) &&
            !(details.folded_names = rt_writer_text(&folded_names)))
            return 0;
    }
    /* Each function is at the line where it calls the next one in. */
    struct retread_profile_row like = { .linker_name = function->linker_name };
    for (;; like.inlined = true) {
        const struct retread_inline *callee = count ? chain[--count] : NULL;
        like.file = callee ? callee->call_file : spot->file;
        like.line = callee ? callee->call_line : spot->line;
        site = add_site(sites, site, function, like, details);
        if (!site || !callee)
            return site;
        like.linker_name = callee->linker_name ?: callee->name ?: RT_UNKNOWN_NAME;
        details = (struct rt_row_details){ qualifier, "" };
        *qualifier = '\0';
        if (callee->is_static && callee->declaration_file)
            snprintf(qualifier, sizeof qualifier, "@%.*s:%u", NAME_MAX,
                     rt_module_name(callee->declaration_file), callee->declaration_line);
    }
}

uint32_t rt_site_of_function(struct rt_sites *sites, uint32_t function)
{
    if (!RT_EXTEND(&sites->of_function, (size_t)function + 1))
        return 0;
    uint32_t *site = &sites->of_function.items[function];
    return *site ?: (*site = site_of_spot(sites, &(struct spot){ .function = function }));
}

/* Also lowers `end` to where the site may change. */
static uint32_t site_from(struct rt_sites *sites, uint32_t function, uint64_t offset, uint64_t *end)
{
    const struct retread_profile_options *options = &sites->profile->options;
    struct retread_binary *binary = sites->functions->by_id.items[function]->shown.binary;
    struct spot spot = { .function = function };
    struct retread_line line = { .end = UINT64_MAX };
    uint32_t index;

    if (binary && options->inlined && options->by != RETREAD_BY_MODULE) {
        spot.inlined = retread_binary_inline(binary, offset);
        *end = offset + 1;
    }
    if (binary && options->by == RETREAD_BY_LINE && retread_binary_line(binary, offset, &line)) {
        spot.file = line.file;
        spot.line = line.number;
    }
    *end = RT_MIN(*end, line.end);
    if (!spot.inlined && !spot.file)
        return rt_site_of_function(sites, function);
    if (!rt_intern(&sites->spots, &spot, sizeof spot, &index) ||
        !RT_EXTEND(&sites->of_spot, (size_t)index + 1))
        return 0;
    uint32_t *site = &sites->of_spot.items[index];
    return *site ?: (*site = site_of_spot(sites, &spot));
}

uint32_t rt_site_at(struct rt_sites *sites, uint32_t function, uint64_t offset)
{
    return site_from(sites, function, offset, &(uint64_t){ UINT64_MAX });
}

size_t rt_block_pieces(struct rt_sites *sites, const struct retread_block *block,
                       struct rt_piece pieces[RETREAD_BLOCK_MAX_INSTRUCTIONS])
{
    struct retread_binary *binary = retread_block_binary(block);
    uint64_t offset = block->offset, end = offset; /* of the last piece's site */
    size_t count = 0;

    for (unsigned i = 0; i < block->instructions; offset += block->lengths[i++]) {
        if (offset >= end || !count) {
            const struct rt_extent *extent = rt_functions_find(sites->functions, binary, offset);
            end = extent ? extent->end : 0;
            uint32_t site = extent ? site_from(sites, extent->function, offset, &end) : 0;
            if (!site)
                return 0;
            if (!count || pieces[count - 1].site != site || pieces[count - 1].function != extent->function)
                pieces[count++] = (struct rt_piece){ site, extent->function };
        }
        pieces[count - 1].instructions++;
    }
    return count;
}

bool rt_sites_add_block(struct rt_sites *sites, const struct retread_block *block, uint64_t runs)
{
    struct rt_piece pieces[RETREAD_BLOCK_MAX_INSTRUCTIONS];
    size_t count = rt_block_pieces(sites, block, pieces);

    for (const struct rt_piece *piece = pieces; piece < pieces + count; piece++)
        sites->profile->rows.items[sites->by_id.items[piece->site].row].self += runs * piece->instructions;
    return count;
}

uint32_t rt_site_path(const struct rt_sites *sites, uint32_t site, struct rt_paths *paths, uint32_t node)
{
    const struct rt_site *last = &sites->by_id.items[site];
    const struct rt_path *from = &paths->nodes.items[node];

    if (sites->profile->options.by == RETREAD_BY_MODULE && from->depth && from->row == last->row)
        return node;
    if (last->outer && !(node = rt_site_path(sites, last->outer, paths, node)))
        return 0;
    return rt_paths_child(paths, node, last->row);
}

void rt_sites_release(struct rt_sites *sites)
{
    RT_RELEASE(&sites->by_id);
    rt_map_release(&sites->ids);
    RT_RELEASE(&sites->of_function);
    rt_interner_release(&sites->spots);
    RT_RELEASE(&sites->of_spot);
}
