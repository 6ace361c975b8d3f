#include "unwind/module.h"

static bool load_table(struct rt_module *module)
{
    struct retread_error error;

    module->table = calloc(1, sizeof *module->table);
    if (!module->table)
        return false;
    module->table->format.machine = RETREAD_SFRAME_X86_64;
    enum retread_status status = rt_sframe_decode(&module->container.sframe, module->table, &error);
    if (status == RETREAD_ERR_MEMORY)
        return false;

    const struct retread_sframe_omission *omission = retread_sframe_omission(module->table, 0);
    if (status)
        module->damage = (struct rt_cfi_problem){ "the header of .sframe is damaged or of an unknown version",
                                                  error.position, true };
    else if (omission)
        module->damage = (struct rt_cfi_problem){ omission->cause, omission->position, true };
    return rt_table_build_index(module->table);
}

bool rt_module_prepare(struct rt_module *module)
{
    return (!module->container.sframe.section.size || load_table(module)) &&
           rt_cfi_prepare_search(&module->container.cfi);
}

void rt_module_release(struct rt_module *module)
{
    retread_sframe_close(RT_TAKE(module->table));
    rt_container_close(&module->container);
}
