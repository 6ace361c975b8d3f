#include "sframe/machine.h"

#include "sframe/format.h"

#include <elf.h>

static const struct rt_sframe_machine machines[] = {
    { RETREAD_SFRAME_X86_64, EM_X86_64, RT_SFRAME_ABI_X86_64, RT_SFRAME_ABI_X86_64, .sp = 7, .fp = 6,
      .ra = 16, .fixed_ra = -8, .cfa_scale = 1 },
    { RETREAD_SFRAME_AARCH64, EM_AARCH64, RT_SFRAME_ABI_AARCH64_LITTLE, RT_SFRAME_ABI_AARCH64_BIG, .sp = 31,
      .fp = 29, .ra = 30, .cfa_scale = 1 },
    { RETREAD_SFRAME_S390X, EM_S390, RT_SFRAME_ABI_S390X, RT_SFRAME_ABI_S390X, .sp = 15, .fp = 11, .ra = 14,
      .cfa_scale = 8, .cfa_bias = 160 },
};

const struct rt_sframe_machine *rt_sframe_machine(enum retread_sframe_machine id)
{
    for (size_t i = 0; i < RT_COUNT(machines); i++)
        if (machines[i].id == id)
            return &machines[i];
    return NULL;
}

const struct rt_sframe_machine *rt_sframe_machine_of_abi(uint8_t abi)
{
    for (size_t i = 0; i < RT_COUNT(machines); i++)
        if (machines[i].little_abi == abi || machines[i].big_abi == abi)
            return &machines[i];
    return NULL;
}

const struct rt_sframe_machine *rt_sframe_machine_of_elf(uint16_t elf_machine)
{
    for (size_t i = 0; i < RT_COUNT(machines); i++)
        if (machines[i].elf_machine == elf_machine)
            return &machines[i];
    return NULL;
}

bool retread_sframe_registers(enum retread_sframe_machine machine, uint16_t *sp, uint16_t *fp)
{
    const struct rt_sframe_machine *known = rt_sframe_machine(machine);
    if (!known || !sp || !fp)
        return false;
    *sp = known->sp;
    *fp = known->fp;
    return true;
}
