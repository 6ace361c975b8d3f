/* Which instructions to annotate: those of the named function, or else those of its inlined copies. */
#include "views/annotate/annotate.h"

#include "base/error.h"
#include "symbolize/selection.h"
#include "symbolize/spelling.h"
#include "views/modules/modules.h"

enum verdict { UNDECIDED, OTHER, WANTED };

struct chooser {
    const struct retread_annotation_options *options;
    struct rt_selection selection;
    const char *inlined_name;
    struct rt_map inlined_verdicts; /* by the linker's name */
    bool module_ran, out_of_memory;
};

static bool is_in_module(void *context, struct retread_binary *binary)
{
    struct chooser *chooser = context;
    const char *module = chooser->options->module;
    bool is_wanted = !module || rt_module_is_called(retread_binary_path(binary), module);

    chooser->module_ran |= is_wanted;
    return is_wanted;
}

static bool is_selected(void *context, const struct retread_function *function)
{
    return rt_selection_has(&((struct chooser *)context)->selection, function);
}

static bool is_inlined_copy(void *context, struct retread_binary *binary, uint64_t offset)
{
    struct chooser *chooser = context;

    for (const struct retread_inline *call = retread_binary_inline(binary, offset); call;
         call = call->caller) {
        uint64_t *verdict = rt_map_insert(&chooser->inlined_verdicts, (uintptr_t)call->linker_name);
        chooser->out_of_memory |= !verdict;
        if (verdict && *verdict == UNDECIDED)
            *verdict = rt_match_name(call->linker_name, chooser->options->function) != RT_NAME_DIFFERS
                           ? WANTED
                           : OTHER;
        if (verdict && *verdict == WANTED) {
            chooser->inlined_name = call->name;
            return true;
        }
    }
    return false;
}

static enum retread_status choose(struct chooser *chooser, const struct retread_counts *counts,
                                  struct rt_instructions *chosen, struct retread_error *error)
{
    if (!rt_instructions_list(chosen, counts))
        return rt_fail_memory(error);
    if (chooser->options->module && !chooser->module_ran)
        return rt_fail_no_module(error, chooser->options->module);
    if (!chosen->all.count && !chooser->selection.out_of_memory) {
        chosen->wants_function = NULL;
        chosen->wants_instruction = is_inlined_copy;
        if (!rt_instructions_list(chosen, counts) || chooser->out_of_memory)
            return rt_fail_memory(error);
    }
    return chooser->inlined_name ? RETREAD_OK : rt_selection_check(&chooser->selection, error);
}

enum retread_status rt_choose_instructions(struct retread_annotation *annotation,
                                           const struct retread_counts *counts,
                                           const struct retread_annotation_options *options,
                                           struct rt_instructions *chosen, const char **inlined_name,
                                           struct retread_error *error)
{
    struct chooser chooser = { options, .selection.name = options->function };

    *chosen = (struct rt_instructions){ &annotation->places.functions, is_in_module, is_selected,
                                        .context = &chooser };
    enum retread_status status = choose(&chooser, counts, chosen, error);
    *inlined_name = chooser.inlined_name;
    chosen->context = NULL;
    rt_selection_release(&chooser.selection);
    rt_map_release(&chooser.inlined_verdicts);
    return status;
}
