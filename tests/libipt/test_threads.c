/* Many decoders on one section cache, whose limit keeps changing. */
#include "library.h"
#include "sample.h"

#include "base/util.h"
#include "support/testing.h"

#include <pthread.h>

enum { THREADS = 4, SAMPLES = 8, ROUNDS = 200 };

static struct sample samples[SAMPLES];
static const char *paths[SAMPLES];
static uint64_t expected[SAMPLES];

/* A hash of what ran. */
static uint64_t decode(const struct library *pt, struct pt_image_section_cache *cache, unsigned index)
{
    struct sample *sample = &samples[index];
    struct pt_config config = { sizeof config, sample->trace, sample->trace + sample->trace_size };
    struct pt_insn_decoder *decoder = pt->insn_alloc_decoder(&config);
    uint64_t hash = 0, half = sample->code_size / 2;

    for (uint64_t first = 0; first <= half; first += half)
        pt->image_add_cached(
            pt->insn_get_image(decoder), cache,
            pt->iscache_add_file(cache, paths[index], first, half + first, sample->address + first), NULL);
    for (int status = pt->insn_sync_forward(decoder); status >= 0;) {
        struct pt_insn insn = { 0 };
        status = status & pts_event_pending
                     ? pt->insn_event(decoder, &(struct pt_event){ 0 }, sizeof(struct pt_event))
                     : pt->insn_next(decoder, &insn, sizeof insn);
        hash = rt_hash(hash ^ insn.ip) + insn.raw[0] + status;
    }
    pt->insn_free_decoder(decoder);
    return hash;
}

static void *work(void *cache)
{
    uintptr_t mistakes = 0;

    for (unsigned round = 0; round < ROUNDS; round++) {
        if (round % 16 == 0)
            our_library()->iscache_set_limit(cache, round % 3 * 20000);
        mistakes += decode(our_library(), cache, round % SAMPLES) != expected[round % SAMPLES];
    }
    return (void *)mistakes;
}

static void threads_share_a_cache(void **state)
{
    struct pt_image_section_cache *theirs = system_library()->iscache_alloc(NULL);
    struct pt_image_section_cache *ours = our_library()->iscache_alloc(NULL);
    pthread_t threads[THREADS];
    (void)state;

    for (unsigned i = 0; i < SAMPLES; i++) {
        sample_make(&samples[i], i);
        paths[i] = test_file((char[]){ 'a' + i, 0 }, samples[i].code, samples[i].code_size);
        expected[i] = decode(system_library(), theirs, i);
    }
    for (unsigned i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, ours), 0);
    for (unsigned i = 0; i < THREADS; i++) {
        void *mistakes;
        pthread_join(threads[i], &mistakes);
        assert_null(mistakes);
    }
    system_library()->iscache_free(theirs);
    our_library()->iscache_free(ours);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(threads_share_a_cache) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
