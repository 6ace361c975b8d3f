/* The .ptt tests hold the errata and the rare packet orders. Both libraries must make the same of them. */
#include "scripts.h"

#include <retread/compile.h>

#include "base/util.h"
#include "support/testing.h"

#include <glob.h>

static const char *const known_differences[] = {
    /* Instructions that are newer than libipt 2.0. */
    "int-eretu.ptt",
    "int-eretu-cpl_0.ptt",
    "tip-jmpabs.ptt",
    /* So is a MODE.Exec with a FUP of its own. */
    "ptet-mode_exec-if.ptt",
    "ptet-mode_exec-spurious.ptt",
    "ptxed-resync-nomap-mode_exec-fup.ptt",
    /* Rows of packets that no processor writes. */
    "dump-all-packets.ptt",
    "ptdump-exec-mode.ptt",
    "ptdump-last-ip.ptt",
    "ptdump-trunc-resync.ptt",
    /* The offset beside an erratum's packets. */
    "skd007.ptt",
    "skd010-mode_tsx-fup.ptt",
    /* The system's block decoder stops at a jump that stays inside the filter. */
    "skl014-jmp-jmp.ptt",
    /* The system's library loses an MWAIT that has no address. */
    "tip_pgd-mwait-pwre-exstop-pwrx-tip_pge.ptt",
};

static bool is_known_to_differ(const char *path)
{
    for (size_t i = 0; i < RT_COUNT(known_differences); i++)
        if (!strcmp(strrchr(path, '/') + 1, known_differences[i]))
            return true;
    return false;
}

static uint64_t number_after(const char *text, const char *words)
{
    const char *found = strstr(text, words);
    return found ? strtoull(found + strlen(words), NULL, 0) : 0;
}

static void read_options(const char *path, struct pt_config *config)
{
    static char text[1 << 16];
    FILE *file = fopen(path, "r");

    assert_non_null(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    pt_config_init(config);
    config->mtc_freq = number_after(text, "--mtc-freq ");
    config->nom_freq = number_after(text, "--nom-freq ");
    config->cpuid_0x15_eax = number_after(text, "--cpuid-0x15.eax ");
    config->cpuid_0x15_ebx = number_after(text, "--cpuid-0x15.ebx ");
    config->addr_filter.config.addr_cfg = number_after(text, "--filter:addr0_cfg ");
    config->addr_filter.addr0_a = number_after(text, "--filter:addr0_a ");
    config->addr_filter.addr0_b = number_after(text, "--filter:addr0_b ");
    config->cpu = (struct pt_cpu){ pcv_intel, 6, number_after(text, " cpu 6/") };
    system_library()->cpu_errata(&config->errata, &config->cpu);
}

static void load(const char *path, struct sample *sample)
{
    struct retread_compilation *compilation;

    assert_ok(retread_compile(path, NULL, &compilation, &error));
    const struct retread_compiled_file *trace = retread_compilation_file(compilation, RETREAD_COMPILED_TRACE);
    const struct retread_compiled_file *code = retread_compilation_file(compilation, RETREAD_COMPILED_CODE);
    *sample = (struct sample){ .address = code->address,
                               .changes_mode = true,
                               .code_size = RT_MIN(code->size, sizeof sample->code),
                               .trace_size = RT_MIN(trace->size, sizeof sample->trace) };
    if (sample->code_size)
        memcpy(sample->code, code->bytes, sample->code_size);
    if (sample->trace_size)
        memcpy(sample->trace, trace->bytes, sample->trace_size);
    retread_compilation_destroy(compilation);
    read_options(path, &sample->config);
}

static void decoders_agree(void **state)
{
    const glob_t *found = *state;
    script *const scripts[] = { decode_packets, decode_queries, decode_instructions, decode_blocks };
    static struct sample sample;
    unsigned failures = 0;

    for (char **path = found->gl_pathv; *path; path++) {
        bool agree = true;
        if (is_known_to_differ(*path))
            continue;
        load(*path, &sample);
        for (sample.seed = 0; agree && sample.seed < 3 * RT_COUNT(scripts); sample.seed++)
            agree = libraries_agree(scripts[sample.seed % RT_COUNT(scripts)], &sample);
        if (!agree)
            printf("in %s\n\n", *path);
        failures += !agree;
    }
    assert_int_equal(failures, 0);
}

int main(void)
{
    enum { SKIPPED = 77 };
    char pattern[4096];
    glob_t found;

    snprintf(pattern, sizeof pattern, "%s/data/ptt/*.ptt", getenv("RETREAD_SHARED") ?: "../shared");
    if (glob(pattern, 0, NULL, &found)) {
        printf("skipped: needs %s\n", pattern);
        return SKIPPED;
    }
    const struct CMUnitTest tests[] = { cmocka_unit_test_prestate(decoders_agree, &found) };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    globfree(&found);
    return failures;
}
