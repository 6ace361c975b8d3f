/* Random programs, as the translator would trace them, come out of the converter and the decoder unchanged.
 */
#include "flow/program.h"
#include "record/software/repeats.h"
#include "recording/perf/writer.h"
#include "support/testing.h"

#include <retread/flow.h>

#include <fcntl.h>

enum { BASE = 0x400000, PID = 7, STEPS = 200000, SEEDS = 24, START = 1000000, LONGEST_RECORD = 256 };

struct model {
    uint64_t random;
    struct module module;
    RT_ARRAY(uint64_t) addresses; /* that ran */
    RT_ARRAY(uint32_t) returns;
    uint32_t next;
    uint64_t time, paused;

    uint8_t chunk[RT_RAW_CHUNK + 64], *raw;
    unsigned not_taken;
    struct rt_converter converter;
    struct rt_perf_writer writer;
    uint8_t out[RT_MOST_CONVERTED];
    uint64_t offset;
};

static uint64_t address_of(const struct model *model, uint32_t index)
{
    return BASE + model->module.instructions.items[index].offset;
}

static void put(struct model *model, const void *record, size_t size)
{
    model->raw = mempcpy(model->raw, record, size);
}

static uint8_t take_not_taken(struct model *model)
{
    uint8_t count = model->not_taken;

    model->not_taken = 0;
    return count;
}

static struct rt_raw_event event_here(struct model *model, uint8_t tag)
{
    if (model->not_taken || (tag != RT_RAW_RESUME && !test_below(&model->random, 4)))
        *model->raw++ = 1 << take_not_taken(model);
    model->time += test_below(&model->random, test_below(&model->random, 50) ? 2000 : 2000000);
    return (struct rt_raw_event){ tag, address_of(model, model->next), model->time };
}

static void put_event(struct model *model, uint8_t tag)
{
    struct rt_raw_event event = event_here(model, tag);
    put(model, &event, sizeof event);
}

static void write_out(struct model *model, const uint8_t *end)
{
    model->offset = rt_write_trace(&model->writer, (struct rt_stamp){ PID, PID, model->time }, 0,
                                   model->offset, model->out, end - model->out);
}

static void convert(struct model *model)
{
    write_out(model, rt_convert(&model->converter, model->chunk, model->raw - model->chunk, model->out));
    model->raw = model->chunk;
}

static void put_conditional(struct model *model, bool taken)
{
    if (taken || model->not_taken == 5)
        *model->raw++ = 2 << take_not_taken(model) | taken;
    else
        model->not_taken++;
}

static void put_branch(struct model *model, uint8_t tag, uint32_t target)
{
    put(model, &(struct rt_raw_branch){ tag | take_not_taken(model), address_of(model, target) },
        sizeof(struct rt_raw_branch));
    model->next = target;
}

static void put_call(struct model *model, uint8_t tag, uint32_t target)
{
    struct rt_raw_indirect_call record = { { tag | take_not_taken(model) }, address_of(model, target) };
    uint64_t return_address = address_of(model, model->next + 1);

    assert_true(RT_PUSH(&model->returns, model->next + 1));
    memcpy(record.call.return_address, &return_address, sizeof record.call.return_address);
    record.call.stack = -16 * (uint32_t)model->returns.count;
    put(model, &record, tag == RT_RAW_CALL ? sizeof record.call : sizeof record);
    model->next = target;
}

static uint32_t any_function(struct model *model)
{
    return model->module.functions.items[test_below(&model->random, model->module.functions.count)];
}

static void run_instruction(struct model *model)
{
    const struct instruction *instruction = &model->module.instructions.items[model->next];
    struct rt_raw_syscall syscall;
    bool taken;

    assert_true(RT_PUSH(&model->addresses, address_of(model, model->next)));
    switch (instruction->branch) {
    case RETREAD_BRANCH_CONDITIONAL:
        taken = test_below(&model->random, 100) < instruction->taken_percent;
        put_conditional(model, taken);
        model->next = taken ? instruction->target : model->next + 1;
        break;
    case RETREAD_BRANCH_JUMP: model->next = instruction->target; break;
    case RETREAD_BRANCH_CALL: put_call(model, RT_RAW_CALL, instruction->target); break;
    case RETREAD_BRANCH_INDIRECT_CALL: put_call(model, RT_RAW_INDIRECT_CALL, any_function(model)); break;
    case RETREAD_BRANCH_INDIRECT_JUMP: put_branch(model, RT_RAW_INDIRECT_JUMP, any_function(model)); break;
    case RETREAD_BRANCH_RETURN:
        taken = model->returns.count && test_below(&model->random, 200);
        put_branch(model, RT_RAW_RETURN,
                   taken ? model->returns.items[--model->returns.count] : any_function(model));
        break;
    case RETREAD_BRANCH_FAR_CALL:
        syscall = (struct rt_raw_syscall){ event_here(model, RT_RAW_SYSCALL), 39 };
        put(model, &syscall, sizeof syscall);
        model->next++;
        put_event(model, RT_RAW_RESUME);
        break;
    default: model->next++; break;
    }
}

static void disturb(struct model *model)
{
    uint64_t kind = test_below(&model->random, 20);

    if (kind == 0) {
        struct rt_raw_pause pause = { event_here(model, RT_RAW_PAUSE) };
        model->paused += 1 << 14;
        pause.end = model->time += 1 << 14;
        put(model, &pause, sizeof pause);
    } else if (kind == 1) {
        put_event(model, RT_RAW_STOP);
        put_event(model, RT_RAW_RESUME);
    } else if (kind == 2) {
        struct rt_raw_stack stack = { event_here(model, RT_RAW_STACK), 1,
                                      -16 * test_below(&model->random, model->returns.count + 1) };
        put(model, &stack, sizeof stack);
    } else if (kind == 3) {
        struct rt_raw_arguments arguments = { event_here(model, RT_RAW_ARGUMENTS) };
        put(model, &arguments, sizeof arguments);
    } else {
        put_event(model, RT_RAW_TIME);
    }
}

/* Random programs have few long runs of conditional branches, so each ends in a loop with some. */
static void add_last_loop(struct model *model)
{
    static const uint8_t jnz_to_itself[] = { 0x75, 0xfe }, jmp_back[] = { 0xeb, 0xfc };
    struct module *module = &model->module;
    uint32_t index = module->instructions.count, offset = module->code.count;

    assert_true(RT_PUSH(&module->instructions,
                        (struct instruction){ offset, index, 0, 2, RETREAD_BRANCH_CONDITIONAL }));
    assert_true(
        RT_PUSH(&module->instructions, (struct instruction){ offset + 2, index, 0, 2, RETREAD_BRANCH_JUMP }));
    assert_true(RT_RESERVE(&module->code, offset + 4));
    memcpy(mempcpy(module->code.items + offset, jnz_to_itself, 2), jmp_back, 2);
    module->code.count += 4;
}

static void run_last_loop(struct model *model)
{
    static const uint8_t percents[] = { 100, 0, 99, 50, 15 };
    uint32_t index = model->module.instructions.count - 2;

    put_event(model, RT_RAW_STOP);
    model->next = index;
    put_event(model, RT_RAW_RESUME);
    for (size_t i = 0; i < 4 * RT_COUNT(percents); i++) {
        model->module.instructions.items[index].taken_percent = percents[i % RT_COUNT(percents)];
        for (uint64_t steps = test_below(&model->random, 2000); steps; steps--)
            run_instruction(model);
        put_event(model, RT_RAW_TIME);
        convert(model);
    }
}

static void record(struct model *model, uint64_t seed, const char *path)
{
    static const struct rt_tsc_clock clock = { .latest.rate = 1ULL << RT_TSC_RATE_BITS };
    struct rt_converter_options options = { &clock, seed % 3,     64 << seed % 8,
                                            START,  seed / 3 % 2, seed / 6 % 2 };
    struct rt_perf_writer_setup setup = { options.timing != RETREAD_TIMING_COARSE,
                                          options.timing == RETREAD_TIMING_FINE,
                                          .mtc_period = RT_ENCODER_MTC_PERIOD,
                                          .tsc_per_ctc = RT_ENCODER_TSC_PER_CTC,
                                          .bus_ratio = RT_ENCODER_BUS_RATIO };
    struct rt_stamp stamp = { PID, PID, 1 };
    RT_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    module_generate(&model->module, &model->random, 200);
    add_last_loop(model);
    assert_true(rt_converter_init(&model->converter, &options));
    model->converter.repeats = rt_repeats_create();
    rt_perf_writer_start(&model->writer, fd, &setup);
    rt_write_name(&model->writer, stamp, "model", true);
    rt_write_code(&model->writer, stamp, BASE, model->module.code.items, model->module.code.count);
    put_event(model, RT_RAW_RESUME);
    for (int step = 0; step < STEPS; step++) {
        run_instruction(model);
        if (!test_below(&model->random, 8 << seed % 7))
            disturb(model);
        if (model->raw > model->chunk + RT_RAW_CHUNK - 2 * LONGEST_RECORD) {
            put_event(model, RT_RAW_TIME);
            convert(model);
        }
    }
    put_event(model, RT_RAW_TIME);
    convert(model);
    run_last_loop(model);
    put_event(model, RT_RAW_STOP);
    convert(model);
    rt_perf_writer_finish(&model->writer);
    assert_false(model->converter.is_damaged);
    assert_int_equal(model->writer.queue.failure, 0);
}

struct reading {
    size_t instructions;
    uint64_t time, paused;
};

static void check_record(const struct model *model, const struct retread_record *record,
                         struct reading *reading)
{
    assert_int_not_equal(record->kind, RETREAD_RECORD_GAP);
    reading->time = record->time;
    if (record->kind == RETREAD_RECORD_EVENT && record->event->type == RETREAD_EVENT_PAUSE)
        reading->paused += record->event->pause.duration;
    if (record->kind == RETREAD_RECORD_EVENT && record->event->type == RETREAD_EVENT_ARGUMENT)
        assert_int_equal(record->event->address, model->addresses.items[reading->instructions]);
    for (uint32_t i = 0; record->kind == RETREAD_RECORD_BLOCKS && i < record->count; i++) {
        const struct retread_block *block = record->blocks[i];
        assert_true(reading->instructions < model->addresses.count);
        assert_int_equal(record->bias + block->offset, model->addresses.items[reading->instructions]);
        reading->instructions += block->instructions;
    }
}

static void check(const struct model *model, const char *path)
{
    struct retread_recording *recording;
    const struct retread_record *records;
    struct retread_flow *flow;
    struct reading reading = { 0 };

    assert_ok(retread_recording_open(path, NULL, &recording, &error));
    assert_ok(retread_flow_open(recording, NULL, &flow, &error));
    for (size_t count; retread_flow_next(flow, &records, &count, NULL) == RETREAD_OK;)
        for (size_t i = 0; i < count; i++)
            check_record(model, &records[i], &reading);
    assert_int_equal(reading.instructions, model->addresses.count);
    assert_in_range(reading.time, model->time - RT_ENCODER_TSC_PER_MTC, model->time + 1);
    assert_in_range(reading.paused, model->paused - model->paused / 100, model->paused);
    retread_flow_close(flow);
    retread_recording_close(recording);
}

static void random_programs_keep_their_instructions_and_times(void **state)
{
    const char *path = test_path("perf.data");

    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct model *model = calloc(1, sizeof *model);
        assert_non_null(model);
        model->random = seed + 1;
        model->time = START;
        model->raw = model->chunk;
        record(model, seed, path);
        check(model, path);
        free(model->converter.repeats);
        rt_converter_release(&model->converter);
        module_release(&model->module);
        RT_RELEASE(&model->addresses);
        RT_RELEASE(&model->returns);
        free(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(random_programs_keep_their_instructions_and_times) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
