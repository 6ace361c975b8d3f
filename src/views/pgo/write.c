/* Chooses the writer of a profile for optimizers, and refuses a profile that would be empty. */
#include "views/modules/modules.h"
#include "views/pgo/tree.h"

const char *retread_pgo_warning(const struct retread_pgo *pgo, enum retread_pgo_format format)
{
    if (!pgo || format == RETREAD_PGO_BOLT || !pgo->lacks_declarations)
        return NULL;
    return "the debug data does not say where some functions are declared, so that was guessed, and the code "
           "inlined into them is left out; build with -g, or add -fdebug-info-for-profiling";
}

enum retread_status retread_pgo_write(const struct retread_pgo *pgo, enum retread_pgo_format format,
                                      FILE *stream, struct retread_error *error)
{
    __attribute__((cleanup(rt_pgo_tree_release))) struct rt_pgo_tree tree = { 0 };
    struct rt_writer writer = { stream };

    RT_REQUIRE(pgo && stream && format <= RETREAD_PGO_BOLT, error);
    if (!pgo->instructions.count)
        return pgo->wanted ? rt_fail_no_module(error, pgo->wanted)
                           : rt_fail(error, RETREAD_ERR_NOT_FOUND, "none of the program's own code ran");
    if (format != RETREAD_PGO_BOLT && !rt_pgo_tree_make(&tree, pgo, format))
        return rt_fail_memory(error);
    if (format != RETREAD_PGO_BOLT && !tree.lines.count)
        return rt_fail(
            error, RETREAD_ERR_NOT_FOUND,
            "a compiler's profile needs source lines, but the code that ran in %s has none; build it "
            "with -g",
            pgo->path);

    if (format == RETREAD_PGO_BOLT)
        rt_write_bolt(pgo, &writer);
    else
        (format == RETREAD_PGO_LLVM ? rt_write_llvm : rt_write_gcc)(&tree, &writer);
    return rt_writer_finish(&writer, "the profile", error);
}
