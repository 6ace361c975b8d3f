#include "views.h"

#include "fuzz.h"

#include <retread/annotate.h>
#include <retread/bundle.h>
#include <retread/coverage.h>
#include <retread/crash.h>
#include <retread/diff.h>
#include <retread/latency.h>
#include <retread/listing.h>
#include <retread/pgo.h>
#include <retread/report.h>
#include <retread/stats.h>
#include <retread/timeline.h>
#include <retread/waits.h>

#include <fnmatch.h>
#include <zlib.h>

struct viewing {
    const struct retread_recording *recording;
    struct retread_flow *flow;
    uint32_t choices;
};

static unsigned choose(struct viewing *viewing, unsigned count)
{
    unsigned choice = viewing->choices % count;
    viewing->choices /= count;
    return choice;
}

static void view_stats(struct viewing *viewing)
{
    struct retread_stats *stats;

    MUST(retread_stats_create(&stats, &error));
    if (WORKS(retread_stats_add_flow(stats, viewing->recording, viewing->flow, &error)))
        MUST(retread_stats_write(stats, choose(viewing, 2), fuzz_sink(), &error));
    retread_stats_destroy(stats);
}

static void view_listing(struct viewing *viewing)
{
    struct retread_listing_options options = { sizeof options, choose(viewing, RETREAD_LISTING_JSON + 1),
                                               .source_lines = true, .all_events = true };
    WORKS(retread_listing_write(viewing->recording, viewing->flow, &options, fuzz_sink(), &error));
}

static void view_calls(struct viewing *viewing)
{
    struct retread_calls_options calls = { sizeof calls, .inlined = choose(viewing, 2) };
    struct retread_calls_view view = { sizeof view, choose(viewing, 2), .calls = &calls };

    if (choose(viewing, 4))
        WORKS(retread_write_calls(viewing->recording, viewing->flow, &view, fuzz_sink(), &error));
    else
        WORKS(retread_write_slowest(viewing->recording, viewing->flow, "leaf", view.format, fuzz_sink(),
                                    &error));
}

static void view_latency(struct viewing *viewing)
{
    struct retread_latency_options options = { sizeof options, "leaf" };
    struct retread_latency *latency;

    if (WORKS(retread_latency_create(viewing->flow, &options, &latency, &error)))
        WORKS(retread_latency_write(latency, choose(viewing, 2), fuzz_sink(), &error));
    retread_latency_destroy(latency);
}

static void view_waits(struct viewing *viewing)
{
    struct retread_waits_options options = { sizeof options, choose(viewing, 2) };
    struct retread_waits *waits;

    if (WORKS(retread_waits_create(viewing->flow, &options, &waits, &error)))
        WORKS(retread_waits_write(waits, choose(viewing, 2), 0, fuzz_sink(), &error));
    retread_waits_destroy(waits);
}

void fuzz_diff(struct retread_profile *profile)
{
    struct retread_diff *diff;

    for (uint32_t by_path = 0; by_path <= RETREAD_DIFF_BY_PATH; by_path++) {
        struct retread_diff_options options = { sizeof options, by_path | RETREAD_DIFF_UNRELATED };
        if (!WORKS(retread_diff_create(profile, profile, &options, &diff, &error)))
            continue;
        for (enum retread_diff_format format = 0; format <= RETREAD_DIFF_FOLDED; format++)
            WORKS(retread_diff_write(diff, format, 0, fuzz_sink(), &error));

        const struct retread_diff_result *result = retread_diff_result(diff);
        for (size_t i = 0; i < result->row_count; i++)
            REQUIRE(result->rows[i]->self[0] == result->rows[i]->self[1]);
        retread_diff_destroy(diff);
    }
}

static void view_profile(struct viewing *viewing)
{
    struct retread_profile_options options = { sizeof options };
    struct retread_profile *profile;

    options.detail = choose(viewing, RETREAD_PROFILE_STACKS + 1);
    options.by = choose(viewing, RETREAD_BY_MODULE + 1);
    options.weight = choose(viewing, RETREAD_WEIGHT_TIME + 1);
    options.inlined = choose(viewing, 2);
    if (!WORKS(retread_profile_create(&options, &profile, &error)))
        return;
    enum retread_profile_format format = choose(viewing, RETREAD_PROFILE_CALLGRIND + 1);
    if (WORKS(retread_profile_add_flow(profile, viewing->recording, viewing->flow, NULL, &error))) {
        WORKS(retread_profile_write(profile, format, 0, fuzz_sink(), &error));
        fuzz_diff(profile);
    }
    retread_profile_destroy(profile);
}

static void view_coverage(struct viewing *viewing)
{
    struct retread_coverage_view view = { sizeof view, choose(viewing, RETREAD_COVERAGE_JSON + 1) };
    struct retread_coverage *coverage;

    MUST(retread_coverage_create(NULL, &coverage, &error));
    if (WORKS(retread_coverage_add_flow(coverage, viewing->flow, &error)))
        WORKS(retread_coverage_write(coverage, &view, fuzz_sink(), &error));
    retread_coverage_destroy(coverage);
}

static void view_timeline(struct viewing *viewing)
{
    struct retread_timeline_view view = { sizeof view, choose(viewing, 2) };
    WORKS(retread_write_timeline(viewing->recording, viewing->flow, &view, fuzz_sink(), &error));
}

static void view_annotation(struct viewing *viewing)
{
    struct retread_annotation_options options = { sizeof options, "leaf" };
    const struct retread_counts *counts;
    struct retread_annotation *annotation;

    if (!WORKS(retread_flow_count(viewing->flow, &counts, &error)) ||
        !WORKS(retread_annotation_create(viewing->recording, counts, &options, &annotation, &error)))
        return;
    WORKS(retread_annotation_write(annotation, choose(viewing, RETREAD_ANNOTATION_JSON + 1), fuzz_sink(),
                                   &error));
    retread_annotation_destroy(annotation);
}

static void view_crash(struct viewing *viewing)
{
    struct retread_crash *crash;

    if (!WORKS(retread_crash_find(viewing->flow, NULL, &crash, &error)))
        return;
    MUST(retread_crash_write(crash, choose(viewing, 2), fuzz_sink(), &error));
    retread_crash_destroy(crash);
}

static void view_replay(struct viewing *viewing)
{
    static const char packets[] =
        "g\nqXfer:auxv:read::0,99\nqXfer:libraries-svr4:read::0,999\nqXfer:threads:read::0,999\n"
        "bs\ng\nbs\ng\nZ0,400150,1\nbc\ng\nbc\ns\ng\ns\ng\ns\ng\nvCont;c:7\nm400000,99\nc\ng";

    fuzz_replay(viewing->flow, packets, sizeof packets - 1);
}

/* The whole recording, against the part of it that is selected. */
static void view_divergence(struct viewing *viewing)
{
    struct retread_flow_options options = { sizeof options, .jobs = 1 };
    struct retread_divergence *divergence;
    struct retread_flow *whole;

    if (!WORKS(retread_flow_open(viewing->recording, &options, &whole, &error)))
        return;
    if (WORKS(retread_divergence_find(whole, viewing->flow, NULL, &divergence, &error))) {
        MUST(retread_divergence_write(divergence, choose(viewing, 2), fuzz_sink(), &error));
        retread_divergence_destroy(divergence);
    }
    retread_flow_close(whole);
}

static void view_pgo(struct viewing *viewing)
{
    struct retread_pgo_options options = { sizeof options, "tiny" };
    struct retread_pgo *pgo;

    MUST(retread_pgo_create(&options, &pgo, &error));
    if (WORKS(retread_pgo_add_flow(pgo, viewing->flow, &error)))
        WORKS(retread_pgo_write(pgo, choose(viewing, RETREAD_PGO_BOLT + 1), fuzz_sink(), &error));
    retread_pgo_destroy(pgo);
}

static void view_rarer(struct viewing *viewing)
{
    struct retread_stacks *stacks;

    switch (choose(viewing, 3)) {
    case 0: WORKS(retread_write_report(viewing->recording, viewing->flow, NULL, fuzz_sink(), &error)); break;
    case 1: WORKS(retread_bundle_write(viewing->recording, NULL, fuzz_sink(), &error)); break;
    default:
        MUST(retread_stacks_open(viewing->recording, NULL, &stacks, &error));
        WORKS(retread_write_sample_report(viewing->recording, stacks, NULL, fuzz_sink(), &error));
        retread_stacks_close(stacks);
    }
}

static void write_view(const struct retread_recording *recording, uint32_t choices)
{
    static void (*const views[])(
        struct viewing *) = { view_stats,   view_listing,    view_calls,    view_latency, view_waits,
                              view_profile, view_coverage,   view_timeline, view_rarer,   view_annotation,
                              view_crash,   view_divergence, view_pgo,      view_replay };
    static const int32_t usual_tid = 7;
    struct retread_flow_options options = { sizeof options, .jobs = 1, RETREAD_FLOW_EDGES };
    struct viewing viewing = { recording, .choices = choices };
    const struct retread_gap_group *group;
    char text[1024];

    options.tids = &usual_tid;
    options.tid_count = !choose(&viewing, 8);
    if (!choose(&viewing, 8)) {
        options.from = choose(&viewing, 1000);
        options.until = options.from + 1000;
    }
    if (!WORKS(retread_flow_open(recording, &options, &viewing.flow, &error)))
        return;
    views[choose(&viewing, RT_COUNT(views))](&viewing);
    for (size_t i = 0; (group = retread_flow_gaps(viewing.flow, i)); i++) {
        retread_gap_describe(&group->first, text, sizeof text);
        REQUIRE(*text && group->count);
    }
    retread_flow_close(viewing.flow);
}

static void read_sideband(const struct retread_recording *recording)
{
    const struct retread_stretch *stretch;
    const struct retread_error *warning;

    for (size_t i = 0; (warning = retread_recording_warning(recording, i)); i++)
        REQUIRE(warning->code > RETREAD_END && warning->code != RETREAD_ERR_MEMORY && *warning->message);
    for (size_t i = 0; (stretch = retread_recording_stretch(recording, i)); i++) {
        RT_AUTO_FREE uint8_t *trace = malloc(stretch->size + 1);
        MUST(retread_recording_read(recording, i, 0, trace, stretch->size, &error));

        for (uint64_t time = 0; time < UINT64_MAX;) {
            struct retread_turn turn = retread_recording_turn(recording, i, time);
            REQUIRE(turn.from <= time && time < turn.until);
            fputs(retread_recording_thread_name(recording, turn.tid, time) ?: "", fuzz_sink());
            time = turn.until;
        }
    }
}

static void read_stacks(const struct retread_recording *recording)
{
    const struct retread_sample *sample;
    struct retread_unwind_stack stack;
    struct retread_stacks *stacks;

    if (!retread_sample_count(recording))
        return;
    MUST(retread_stacks_open(recording, NULL, &stacks, &error));
    while (WORKS(retread_stacks_next(stacks, &sample, &stack, &error))) {
        if (sample->stack_size)
            fwrite(sample->stack, 1, sample->stack_size, fuzz_sink());
        if (sample->flags & RETREAD_SAMPLE_HAS_TRACE)
            REQUIRE(retread_recording_stretch(recording, sample->stretch));
        REQUIRE(stack.end.cause);
    }
    retread_stacks_close(stacks);
}

struct retread_recording *fuzz_open(const char *path)
{
    struct retread_image_options image = { sizeof image, .symfs = FUZZ_FIXTURES };
    struct retread_recording_options options = { sizeof options, &image };
    struct retread_recording *recording;

    return WORKS(retread_recording_open(path, &options, &recording, &error)) ? recording : NULL;
}

void fuzz_view_and_close(struct retread_recording *recording, const uint8_t *input, size_t size)
{
    if (!recording)
        return;
    read_sideband(recording);
    read_stacks(recording);
    write_view(recording, crc32_z(0, input, size));
    retread_recording_close(recording);
}

static void read_names(struct retread_binary *binary)
{
    const struct retread_symbol *symbols;
    const struct retread_line_row *rows;
    struct retread_line line;
    size_t count;

    if (!WORKS(retread_binary_symbols(binary, &symbols, &count, &error)))
        return;
    for (size_t i = 0; i < count; i++) {
        REQUIRE(symbols[i].index == i && (!i || symbols[i - 1].offset <= symbols[i].offset));
        fputs(retread_symbol_name(binary, &symbols[i]), fuzz_sink());
        const struct retread_symbol *found = retread_binary_symbol(binary, symbols[i].offset);
        REQUIRE(found || !symbols[i].size);
    }
    if (!WORKS(retread_binary_lines(binary, &rows, &count, &error)))
        return;
    for (size_t i = 0; i < count; i++) {
        REQUIRE(!i || rows[i - 1].offset <= rows[i].offset);
        if (retread_binary_line(binary, rows[i].offset, &line))
            REQUIRE(line.end > rows[i].offset && fputs(line.file, fuzz_sink()) >= 0);
        for (const struct retread_inline *call = retread_binary_inline(binary, rows[i].offset); call;
             call = call->caller)
            fputs(call->name, fuzz_sink());
    }
}

struct replacement {
    const char *pattern;
    struct retread_section *input;
};

static enum retread_status find_input(void *context, enum retread_file_role role, const char *path,
                                      const uint8_t *build_id, size_t build_id_size,
                                      struct retread_section **section, struct retread_error *error)
{
    const struct replacement *replacement = context;

    (void)build_id, (void)build_id_size, (void)error;
    if (role != RETREAD_FILE_CODE || fnmatch(replacement->pattern, path, FNM_EXTMATCH))
        return RETREAD_ERR_NOT_FOUND;
    *section = retread_section_retain(replacement->input);
    return RETREAD_OK;
}

void fuzz_view_with_file(const char *path, const char *pattern, const uint8_t *input, size_t size)
{
    struct replacement replacement = { pattern };
    struct retread_image_options image = { sizeof image, .find = find_input, .find_context = &replacement };
    struct retread_recording_options options = { sizeof options, &image };
    struct retread_recording *recording;
    struct retread_binary *binary;

    /* From memory, unlike from a mapped file, reading one byte too many is caught. */
    MUST(retread_section_open_memory(input, size, NULL, "input", &replacement.input, &error));
    MUST(retread_recording_open(path, &options, &recording, &error));
    for (size_t i = 0; (binary = retread_image_binary_at(retread_recording_image(recording), i)); i++)
        read_names(binary);
    fuzz_view_and_close(recording, input, size);
    retread_section_release(replacement.input);
}
