/* What SFrame and DWARF need to know about each processor. */
#ifndef RT_SFRAME_MACHINE_H
#define RT_SFRAME_MACHINE_H

#include <retread/sframe.h>

struct rt_sframe_machine {
    enum retread_sframe_machine id;
    uint16_t elf_machine;
    uint8_t little_abi, big_abi; /* its number in a table of each byte order */
    uint16_t sp, fp, ra;         /* DWARF register numbers */
    int8_t fixed_ra;             /* where a call leaves the return address, from the CFA; 0 for a register */
    int32_t cfa_scale, cfa_bias; /* a stored CFA offset stands for word * scale + bias */
};

/* These give NULL for a machine that SFrame does not cover. */
const struct rt_sframe_machine *rt_sframe_machine(enum retread_sframe_machine id);
const struct rt_sframe_machine *rt_sframe_machine_of_abi(uint8_t abi);
const struct rt_sframe_machine *rt_sframe_machine_of_elf(uint16_t elf_machine);

#endif
