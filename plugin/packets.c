#include "packets.h"

#include <retread/event.h>

enum { MODE_EXEC_64 = RT_OP_MODE | 0x01 << 8 };

#define EXTENDED(opcode) (RT_OP_EXTENDED | (opcode) << 8)

static void put_cyc(struct thread *thread, uint64_t time)
{
    if (setup.timing != RETREAD_TIMING_FINE || time <= thread->last_cyc)
        return;
    uint64_t cycles = time - thread->last_cyc;
    thread->last_cyc = time;
    put_bytes(thread, (cycles & 0x1f) << 3 | (cycles > 0x1f) << 2 | 3, 1);
    for (cycles >>= 5; cycles; cycles >>= 7)
        put_bytes(thread, (cycles & 0x7f) << 1 | (cycles > 0x7f), 1);
}

void put_time(struct thread *thread)
{
    uint64_t time = thread->slot->time;
    if (setup.timing == RETREAD_TIMING_COARSE)
        return;
    flush_outcomes(thread);
    while (thread->last_mtc < time / RT_TSC_PER_MTC) {
        put_cyc(thread, ++thread->last_mtc * RT_TSC_PER_MTC);
        put_bytes(thread, RT_OP_MTC | thread->last_mtc << 8, 2);
    }
    put_cyc(thread, time);
}

/* Outside PSB+, a CBR keeps a decoder from spreading the next cycles over the time that was skipped. */
static void put_tsc(struct thread *thread, bool in_psb)
{
    uint64_t time = thread->slot->time;
    put_bytes(thread, RT_OP_TSC | time << 8, 8);
    if (setup.timing != RETREAD_TIMING_COARSE)
        put_bytes(thread,
                  EXTENDED(RT_EXT_TMA) | (time / RT_TSC_PER_CTC & 0xffff) << 16 | time % RT_TSC_PER_CTC << 40,
                  7);
    if (in_psb || setup.timing == RETREAD_TIMING_FINE)
        put_bytes(thread, EXTENDED(RT_EXT_CBR) | RT_BUS_RATIO << 16, 4);
    thread->last_tsc = thread->last_cyc = time;
    thread->last_mtc = time / RT_TSC_PER_MTC;
}

void catch_up_with(struct thread *thread, const struct block *code)
{
    thread->slot->time = RT_MAX(thread->slot->time, code->mapped_at + 1);
    put_tsc(thread, false);
}

bool psb_is_due(const struct thread *thread)
{
    return thread->slot->head >= thread->next_psb || thread->snapshots != RT_LOAD(area->snapshots);
}

void put_psb(struct thread *thread, uint64_t address)
{
    flush_outcomes(thread);
    thread->next_psb = thread->slot->head + setup.psb_period;
    thread->snapshots = RT_LOAD(area->snapshots);
    thread->last_ip = thread->compressible = 0;
    put_bytes(thread, RT_PSB_WORD, 8);
    put_bytes(thread, RT_PSB_WORD, 8);
    put_tsc(thread, true);
    if (address) {
        put_bytes(thread, MODE_EXEC_64, 2);
        put_address(thread, RT_OP_FUP, RETREAD_IP_SIGNED48, address); /* perf misreads a shorter one here */
    }
    put_bytes(thread, EXTENDED(RT_EXT_PSBEND), 2);
}

static void put_pgd(struct thread *thread, uint64_t resume)
{
    put_bytes(thread, RT_OP_TIP_PGD, 1);
    thread->slot->stopped_at = resume;
    commit(thread, 0);
}

void stop_at_branch(struct thread *thread, uint64_t resume)
{
    put_time(thread);
    flush_outcomes(thread);
    put_pgd(thread, resume);
}

void stop_before(struct thread *thread, uint64_t address, bool inexact)
{
    put_time(thread);
    flush_outcomes(thread);
    put_short_address(thread, RT_OP_FUP, address);
    put_pgd(thread, address);
    if (inexact) {
        put_bytes(thread, EXTENDED(RT_EXT_MNT) | RT_EXT_MNT_SECOND << 16, 3);
        put_bytes(thread, RETREAD_MAINTENANCE_INEXACT, 8);
        commit(thread, 0);
    }
}

void start_at(struct thread *thread, uint64_t address, uint64_t mapped_at)
{
    thread_wait_for_room(thread);
    thread->slot->time = RT_MAX(thread->slot->time, mapped_at + 1);
    if (psb_is_due(thread)) {
        put_psb(thread, 0);
        put_bytes(thread, MODE_EXEC_64, 2);
    } else {
        put_tsc(thread, false);
    }
    put_short_address(thread, RT_OP_TIP_PGE, address);
    commit(thread, address);
}
