/* A function's counts by source line. */
#include "views/annotate/annotate.h"

/* Lines without code are listed where at most so many lie between two with code. */
enum { MOST_LINES_BETWEEN = 8 };

struct ranked_line {
    struct retread_annotated_line line;
    bool is_foreign; /* from another file than the function's own */
};

struct lister {
    RT_ARRAY(struct ranked_line) found;
    RT_ARRAY(struct retread_annotated_line) listed;
};

static int compare_lines(const void *left, const void *right)
{
    const struct ranked_line *a = left, *b = right;
    return RT_ORDER(a->is_foreign, b->is_foreign)
        ?: strcmp(a->line.file, b->line.file)
        ?: RT_ORDER(a->line.number, b->line.number);
}

/* The file of the first instruction that was not inlined, else that of the first one with a line. */
static const char *own_file(const struct retread_annotated_function *function)
{
    const char *any = NULL;

    for (size_t i = 0; i < function->instruction_count; i++) {
        const struct retread_quoted_place *place = &function->instructions[i].place;
        if (place->file && !place->inlined)
            return place->file;
        any = any ?: place->file;
    }
    return any;
}

static bool find_lines(struct lister *lister, const struct retread_annotated_function *function)
{
    const char *file = own_file(function);

    for (size_t i = 0; file && i < function->instruction_count; i++) {
        const struct retread_annotated_instruction *instruction = &function->instructions[i];
        const struct retread_quoted_place *place = &instruction->place;
        struct retread_annotated_line line = { place->file, place->source,     place->line,
                                               true,        instruction->runs, instruction->runs };
        if (place->file &&
            !RT_PUSH(&lister->found, (struct ranked_line){ line, strcmp(place->file, file) != 0 }))
            return false;
    }
    RT_SORT(&lister->found, compare_lines);
    return true;
}

static bool list_line(struct lister *lister, struct rt_source_files *sources,
                      const struct retread_annotated_line *line)
{
    struct retread_annotated_line *last =
        lister->listed.count ? &lister->listed.items[lister->listed.count - 1] : NULL;

    if (!last || strcmp(last->file, line->file) != 0)
        return RT_PUSH(&lister->listed, *line);
    if (last->number == line->number) {
        last->runs = RT_MAX(last->runs, line->runs);
        last->instructions += line->instructions;
        return true;
    }
    if (line->source && line->number - last->number - 1 <= MOST_LINES_BETWEEN) {
        struct retread_annotated_line between = { line->file, .number = last->number };
        while (++between.number < line->number)
            if (!rt_source_line(sources, between.file, between.number, &between.source) ||
                !RT_PUSH(&lister->listed, between))
                return false;
    }
    return RT_PUSH(&lister->listed, *line);
}

bool rt_annotate_lines(struct retread_annotation *annotation, struct retread_annotated_function *function)
{
    struct lister lister = { 0 };
    bool fits = find_lines(&lister, function);

    RT_EACH (found, &lister.found)
        fits = fits && list_line(&lister, &annotation->places.sources, &found->line);
    size_t size = lister.listed.count * sizeof *lister.listed.items;
    void *kept = fits && size ? rt_arena_alloc(&annotation->arena, size) : NULL;
    function->lines = kept ? memcpy(kept, lister.listed.items, size) : NULL;
    function->line_count = lister.listed.count;
    RT_RELEASE(&lister.found);
    RT_RELEASE(&lister.listed);
    return fits && (kept || !size);
}
