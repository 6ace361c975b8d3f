/* The kallsyms or, if it is an ELF file, the kcore of a fixed recording; and a list to resolve probes in. */
#include "fuzz.h"

#include <retread/probe.h>

#include "views.h"

static void resolve(const char *kallsyms)
{
    struct retread_resolve_options options = { sizeof options, kallsyms };
    struct retread_probe *probe;
    uint64_t address;

    MUST(retread_probe_parse("schedule+1", &probe, &error));
    WORKS(retread_probe_resolve(probe, &options, &address, &error));
    retread_probe_destroy(probe);
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    fuzz_view_with_file(FUZZ_FIXTURES "/kernel.data", fuzz_is_elf(bytes, size) ? "[[]kcore]" : "[[]kallsyms]",
                        bytes, size);
    resolve(fuzz_file("kallsyms", bytes, size));
}
