/* A chunk that begins while tracing is off must learn where the chunk before it had stopped. */
#include "flow/step/cursor.h"

#include "support/testing.h"

enum { BASE = 0x1000, AFTER_CALL = BASE + 5, SEGMENTS = 90, TNTS = 700 };

/* A loop, a system call, and a jump back to the loop. */
static const uint8_t code[] = { 0x90, 0x75, 0xfd, 0x0f, 0x05, 0x90, 0xeb, 0xf8 };

/* Every third segment does not go on where the one before it stopped. */
static size_t write_trace(uint8_t *trace)
{
    static const char start[] = "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x23\x99\1\x31";
    uint8_t *at = trace;

    for (int i = 0; i < SEGMENTS; i++) {
        at = mempcpy(at, start, strlen(start));
        at = mempcpy(at, &(uint16_t){ i % 3 ? AFTER_CALL : BASE }, sizeof(uint16_t));
        at = mempcpy((uint8_t *)memset(at, 0xfe, TNTS) + TNTS, "\4\1", 2);
    }
    return at - trace;
}

static void each_start_of_tracing_knows_whether_it_resumes(void **state)
{
    static uint8_t trace[SEGMENTS * (TNTS + 32)];
    struct retread_mapping mapping = { BASE, BASE + sizeof code };
    struct retread_recording *recording;
    struct retread_section *section;
    struct retread_flow *flow;
    size_t size = write_trace(trace), count, starts = 0;
    (void)state;

    assert_ok(retread_recording_open_memory(trace, size, NULL, &recording, &error));
    struct retread_image *image = retread_recording_image(recording);
    assert_ok(retread_section_open_memory(code, sizeof code, NULL, "loop", &section, &error));
    assert_ok(retread_image_add_binary(image, "loop", section, &mapping.binary, &error));
    retread_section_release(section);
    assert_ok(retread_image_map(image, RETREAD_ALL_PROCESSES, 0, &mapping, &error));
    assert_ok(retread_flow_open(recording, NULL, &flow, &error));

    struct rt_cursor *cursor = rt_cursor_create(flow, NULL, 2 * RT_WINDOW_LEAST);
    assert_true(flow->chunk_plan.chunk_size < size / 4 && rt_cursor_start(cursor, 0, size / 2, size));
    rt_cursor_destroy(cursor);

    for (const struct retread_record *record; retread_flow_next(flow, &record, &count, NULL) == RETREAD_OK;) {
        for (; count--; record++) {
            assert_int_not_equal(record->kind, RETREAD_RECORD_GAP);
            if (record->kind == RETREAD_RECORD_EVENT && record->event->type == RETREAD_EVENT_ENABLE)
                assert_int_equal(!(record->event->flags & RETREAD_EVENT_RESUMED), starts++ % 3 == 0);
        }
    }
    assert_int_equal(starts, SEGMENTS);
    retread_flow_close(flow);
    retread_recording_close(recording);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_start_of_tracing_knows_whether_it_resumes) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
