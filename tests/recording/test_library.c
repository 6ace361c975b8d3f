/* What only a caller of the library sees. */
#include "support/testing.h"

#include "base/util.h"
#include "recording/bundle/tar.h"

#include <retread/bundle.h>
#include <retread/sample.h>

#include <stdio.h>

/* Runs Python statements that fill in `data`, a PerfData, and opens the result. */
static struct retread_recording *open_built(const char *statements)
{
    const char *path = test_path("perf.data");
    struct retread_recording *recording;
    FILE *python = popen("python3", "w"); /* NOLINT(cert-env33-c): a fixed command */

    assert_non_null(python);
    fprintf(python, "from perfdata import *\n%s\nopen('%s', 'wb').write(data.bytes())\n", statements, path);
    assert_int_equal(pclose(python), 0);
    assert_ok(retread_recording_open(path, NULL, &recording, &error));
    return recording;
}

static void samples_come_in_order_of_time_with_their_fields(void **state)
{
    (void)state;
    struct retread_recording *recording = open_built(
        "data = PerfData(per_cpu=True, sampled=['period', 'callchain', 'raw', 'registers', 'stack', 'aux'])\n"
        "data.sample(7, 9, 200, cpu=1)\n"
        "data.sample(7, 8, 100, ip=0xff00, cpu=3, period=50, misc=KERNEL, registers={7: 0x7000, 17: 99},\n"
        "            callchain=[CONTEXT_KERNEL, 0xff00, 0xff10, CONTEXT_USER, 0x400], stack=b'stack',\n"
        "            stack_room=4096, aux=psb(90) + tnt('t'))");
    struct retread_sample_reader *reader;
    const struct retread_sample *sample;

    assert_int_equal(retread_sample_count(recording), 2);
    assert_ok(retread_sample_reader_create(recording, &reader, &error));
    assert_ok(retread_sample_read(reader, 0, &sample, &error));
    assert_true(sample->pid == 7 && sample->tid == 8 && sample->cpu == 3 && sample->event == 2);
    assert_true(sample->time == 100 && sample->period == 50 && sample->ip == 0xff00);
    assert_int_equal(sample->flags, RETREAD_SAMPLE_IN_KERNEL | RETREAD_SAMPLE_HAS_TRACE);
    assert_true(sample->kernel_chain.count == 2 && sample->kernel_chain.addresses[1] == 0xff10);
    assert_true(sample->user_chain.count == 1 && sample->user_chain.addresses[0] == 0x400);
    assert_true(sample->registers[RETREAD_SAMPLE_SP] == 0x7000 &&
                sample->registers[RETREAD_SAMPLE_R8 + 1] == 99);
    assert_int_equal(sample->stack_size, 5);
    assert_memory_equal(sample->stack, "stack", 5);
    assert_int_equal(retread_recording_stretch(recording, sample->stretch)->cpu, 3);
    assert_int_equal(sample->trace_end, 32);

    assert_ok(retread_sample_read(reader, 1, &sample, &error));
    assert_true(sample->tid == 9 && !sample->flags && !sample->known_registers && !sample->stack_size);
    assert_int_equal(retread_sample_read(reader, 2, &sample, NULL), RETREAD_END);
    retread_sample_reader_destroy(reader);
    retread_recording_close(recording);
}

static void any_range_of_a_stretch_can_be_read(void **state)
{
    (void)state;
    struct retread_recording *recording =
        open_built("data = PerfData()\n"
                   "for n in range(1, 22):\n"
                   "    data.trace(bytes(range(n * (n - 1) // 2, n * (n + 1) // 2)), tid=7)\n"
                   "    data.trace(b'other', tid=8)");
    enum { SIZE = 21 * 22 / 2 };
    uint8_t bytes[2 * SIZE];

    for (size_t from = 0; from < SIZE; from++) {
        size_t size = RT_MIN(SIZE - from, from % 40);
        assert_ok(retread_recording_read(recording, 0, from, bytes, size, &error));
        for (size_t i = 0; i < size; i++)
            assert_int_equal(bytes[i], from + i);
    }
    assert_int_equal(retread_recording_read(recording, 0, 0, bytes, sizeof bytes, NULL),
                     RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_recording_read(recording, 2, 0, bytes, 1, NULL), RETREAD_ERR_ARGUMENT);
    retread_recording_close(recording);
}

static void the_processor_and_the_flags_come_from_the_file(void **state)
{
    (void)state;
    struct retread_recording *recording = open_built(
        "data = PerfData(per_cpu=True, kernel=True, mtc_period=9, cpuid='GenuineIntel,6,85,4',\n"
        "                cpudesc='retread emulator 1', filters='stop 0x1/0x1,filter 0x1010/0x20@/a b')\n"
        "data.mmap(7, 0x400000, 0x2000, '/a b', offset=0x1000)\n"
        "data.trace(psb(), cpu=0)");
    const struct retread_processor *processor = retread_recording_processor(recording);

    assert_true(processor->family == 6 && processor->model == 85 && processor->stepping == 4);
    assert_true(processor->errata & RETREAD_ERRATUM_SKZ84);
    assert_true(processor->mtc_period == 9 && processor->tsc_ctc_numerator == 100 &&
                processor->nominal_ratio == 24);
    assert_int_equal(processor->filter_count, 1);
    assert_true(processor->filters[0].first == 0x400010 && processor->filters[0].last == 0x40002f);
    assert_int_equal(retread_recording_flags(recording),
                     RETREAD_RECORDING_PER_CPU | RETREAD_RECORDING_KERNEL | RETREAD_RECORDING_EMULATED);
    retread_recording_close(recording);
}

static void memory_is_a_raw_stream(void **state)
{
    (void)state;
    struct retread_processor processor = { .size = sizeof processor, .family = 6, .model = 0x5c };
    struct retread_recording_options options = { .size = sizeof options, .processor = &processor };
    struct retread_recording *recording;
    char bytes[3];

    assert_ok(retread_recording_open_memory("trace", 5, &options, &recording, &error));
    assert_int_equal(retread_recording_flags(recording), RETREAD_RECORDING_RAW);
    assert_int_equal(retread_recording_processor(recording)->errata, retread_errata_of(6, 0x5c));
    assert_int_equal(retread_recording_turn(recording, 0, 0).tid, -1);
    assert_ok(retread_recording_read(recording, 0, 2, bytes, 3, &error));
    assert_memory_equal(bytes, "ace", 3);
    retread_recording_close(recording);
}

static void null_arguments_are_errors(void **state)
{
    (void)state;
    struct retread_recording *recording;

    assert_int_equal(retread_recording_open(NULL, NULL, &recording, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_recording_open_memory(NULL, 0, NULL, &recording, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_recording_add_maps(NULL, "maps", NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_sample_read(NULL, 0, NULL, NULL), RETREAD_ERR_ARGUMENT);
    assert_int_equal(retread_bundle_write(NULL, NULL, stdout, NULL), RETREAD_ERR_ARGUMENT);
    assert_null(retread_recording_stretch(NULL, 0));
    assert_null(retread_recording_thread_name(NULL, 1, 0));
    retread_recording_close(NULL);
}

static void a_member_of_8_gb_has_a_binary_size(void **state)
{
    (void)state;
    struct rt_tar_header header = rt_tar_header_of("data", 0x200000001);
    assert_memory_equal(header.size, "\x80\0\0\0\0\0\0\2\0\0\0\1", sizeof header.size);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_come_in_order_of_time_with_their_fields),
        cmocka_unit_test(any_range_of_a_stretch_can_be_read),
        cmocka_unit_test(the_processor_and_the_flags_come_from_the_file),
        cmocka_unit_test(memory_is_a_raw_stream),
        cmocka_unit_test(null_arguments_are_errors),
        cmocka_unit_test(a_member_of_8_gb_has_a_binary_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
