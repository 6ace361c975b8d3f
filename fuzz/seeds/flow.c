/* Writes inputs for the flow target into the current folder, from runs of the tests' model processor. */
#include "flow/machine.h"
#include "flow_input.h"
#include "support/testing.h"

#include <stdio.h>

enum { SEEDS = 40, TRACE_SIZE = 1000, MOST_CODE = 3000 };

/* The third module replaces the second one once. */
static struct flow_header header_of(const struct machine_run *run)
{
    struct flow_header header = { .tsc_per_ctc = TSC_PER_CTC,
                                  .mtc_period = MTC_PERIOD,
                                  .nominal_ratio = NOMINAL_RATIO };

    for (size_t i = 0; i < MODULES; i++) {
        header.modules[i].address = machine_bases[i];
        header.modules[i].size = run->modules[i].code.count;
    }
    if (run->library_changes.count)
        header.modules[OTHER_LIBRARY].time = run->library_changes.items[0] * TSC_PER_CTC;
    else
        header.modules[OTHER_LIBRARY].size = 0;
    return header;
}

static bool write_if_small(const struct machine_run *run, unsigned number)
{
    struct flow_header header = header_of(run);
    size_t code_size = 0;
    char name[32];

    for (size_t i = 0; i < MODULES; i++)
        code_size += header.modules[i].size;
    if (code_size > MOST_CODE)
        return false;
    snprintf(name, sizeof name, "model-%u", number);
    FILE *file = fopen(name, "w");
    assert_non_null(file);
    fwrite(&header, sizeof header, 1, file);
    for (size_t i = 0; i < MODULES; i++)
        fwrite(run->modules[i].code.items, 1, header.modules[i].size, file);
    fwrite(run->trace.items, 1, run->trace.count, file);
    assert_int_equal(fclose(file), 0);
    return true;
}

int main(void)
{
    for (unsigned seed = 0, written = 0; written < SEEDS; seed++) {
        struct machine_run run;
        machine_run(&run, seed, TRACE_SIZE);
        written += write_if_small(&run, written);
        machine_release(&run);
    }
    return 0;
}
