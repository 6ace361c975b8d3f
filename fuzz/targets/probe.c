/* A probe location, as text and in wire form. What is accepted must come back the same from both forms. */
#include "fuzz.h"

#include <retread/probe.h>

#include "record/wanted_function.h"

static void require_same(const struct retread_probe *probe, struct retread_probe *again)
{
    REQUIRE(retread_probe_equal(probe, again));
    REQUIRE(!strcmp(retread_probe_text(probe), retread_probe_text(again)));
    retread_probe_destroy(again);
}

static void check_wire_form(const struct retread_probe *probe)
{
    enum retread_probe_kind kind = retread_probe_kind(probe);
    uint8_t wire[RETREAD_PROBE_LONGEST_WIRE_FORM];
    struct retread_probe *again;
    size_t size, used;

    bool has_form = WORKS(retread_probe_encode(probe, wire, sizeof wire, &size, &error));
    REQUIRE(has_form == (kind == RETREAD_PROBE_KERNEL_ADDRESS ||
                         (kind == RETREAD_PROBE_KERNEL_SYMBOL && *retread_probe_symbol(probe))));
    if (!has_form)
        return;
    REQUIRE(!WORKS(retread_probe_decode(wire, size - 1, &again, &used, &error)));
    MUST(retread_probe_decode(wire, size, &again, &used, &error));
    REQUIRE(used == size);
    require_same(probe, again);
}

static void check_text(const char *text)
{
    struct retread_resolve_options options = { sizeof options, FUZZ_FIXTURES "/kallsyms",
                                               FUZZ_FIXTURES "/tiny" };
    struct retread_probe *probe, *again;
    uint64_t address;

    if (!WORKS(retread_probe_parse(text, &probe, &error)))
        return;
    MUST(retread_probe_parse(retread_probe_text(probe), &again, &error));
    require_same(probe, again);
    MUST(retread_probe_copy(probe, &again, &error));
    require_same(probe, again);
    check_wire_form(probe);
    WORKS(retread_probe_resolve(probe, &options, &address, &error));
    retread_probe_destroy(probe);
}

/* As --values and --trigger take it. */
static void check_function(const char *text)
{
    struct rt_wanted_function function = { 0 };

    if (WORKS(rt_wanted_function_parse(text, &function, &error)))
        REQUIRE(function.probe);
    rt_wanted_function_release(&function);
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    RT_AUTO_FREE char *text = fuzz_text(bytes, size);
    struct retread_probe *probe;
    size_t used;

    check_text(text);
    check_function(text);
    if (!WORKS(retread_probe_decode(bytes, size, &probe, &used, &error)))
        return;
    REQUIRE(used <= size);
    check_wire_form(probe);
    check_text(retread_probe_text(probe));
    retread_probe_destroy(probe);
}
