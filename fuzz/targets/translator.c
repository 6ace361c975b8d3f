/* A program's code, for the translator of the software recorder. This file stands in for its surroundings. */
#include "x86/decode.h"

#include "fuzz.h"
#include "translator/copies.h"

#include "translator/hooks.h"
#include "translator/mappings.h"
#include "translator/trace.h"
#include "translator/unit.h"

static struct RT_RAW header {
    uint8_t region : 2, arrival : 3, is_writable : 1, has_no_file : 1, times_calls : 1;
    uint8_t hooks : 2, is_watched : 1, is_known : 1, is_attached : 1, takes_snapshots : 1;
    uint32_t offset; /* in the region */
} header;

static struct {
    uint64_t address;
    uint8_t bytes[UNIT_BYTES + RT_X86_LOOKAHEAD];
} program;

static unsigned links;
struct cache cache;
struct address_space space;
uint32_t hook_count;

bool copy_checked(void *to, const void *from, size_t size)
{
    uint64_t offset = (uint64_t)from - program.address;
    return offset <= UNIT_BYTES && size <= UNIT_BYTES - offset && memcpy(to, program.bytes + offset, size);
}

unsigned mapping_flags(struct thread *thread, uint64_t address)
{
    (void)thread, (void)address;
    return RT_CODE_MAPPED | RT_CODE_EXECUTABLE | (header.is_writable ? RT_CODE_WRITABLE : 0) |
           (header.has_no_file ? RT_CODE_NO_FILE : 0);
}

unsigned find_hooks(uint64_t address)
{
    return (address - program.address) % 64 == header.hooks - 1U;
}

bool is_watched_return(uint64_t address)
{
    (void)address;
    return header.is_watched;
}

void trace_code(struct thread *thread, uint64_t address, const void *bytes, uint32_t size)
{
    (void)thread;
    REQUIRE(address == program.address && size <= UNIT_BYTES && !memcmp(bytes, program.bytes, size));
}

bool cache_make_room(void)
{
    return true;
}

void cache_prefetch(uint64_t address)
{
    (void)address;
}

void cache_forget_changed(uint64_t address, uint32_t size, const uint8_t *bytes)
{
    trace_code(NULL, address, bytes, size);
}

struct entry *cache_find(uint64_t address, enum arrival arrival)
{
    static struct entry known = { .code = 1 };

    (void)arrival;
    return header.is_known && address % 2 ? &known : NULL;
}

void cache_link(uint8_t *field, uint64_t address, enum arrival arrival, unsigned skipped)
{
    (void)skipped;
    REQUIRE((uint64_t)field % 64 <= 64 - sizeof(uint32_t));
    /* The real one adds a stub too. */
    cache.stubs = emit_enter(emit_advance(cache.stubs, 1), address + arrival);
    links++;
}

/* The unit must fit the room that the real cache_make_room() leaves. */
void cache_add_unit(uint64_t address, uint32_t size, const uint8_t *bytes, const struct new_entry *entries,
                    unsigned entry_count)
{
    (void)bytes;
    REQUIRE(cache_offset(cache.code) + 2 * sizeof(uint64_t) <= UNIT_CODE &&
            cache_offset(cache.stubs) <= 2 * UNIT_CODE);
    REQUIRE(links + entry_count <= ENTRIES_PER_UNIT && cache.site_count <= ENTRIES_PER_UNIT);
    for (unsigned i = 0; i < entry_count; i++)
        REQUIRE(entries[i].address - address <= size && entries[i].code <= entries[i].body &&
                entries[i].body <= cache_offset(cache.code));
    for (unsigned i = 0; i < cache.site_count; i++)
        REQUIRE(cache.sites[i].address - address <= size &&
                (!i || cache.sites[i - 1].code <= cache.sites[i].code));
}

static void empty_cache(void)
{
    static _Alignas(PAGE) uint8_t memory[3 * UNIT_CODE];
    static struct site sites[1 + ENTRIES_PER_UNIT];

    cache = (struct cache){
        memory, sizeof memory, memory, memory + UNIT_CODE, .tables = (uint64_t *)PAGE, .sites = sites + 1
    };
    links = 0;
}

void fuzz_one(const uint8_t *bytes, size_t size)
{
    static struct process process;
    static struct thread thread = { .process = &process };

    if (size <= sizeof header || size - sizeof header > UNIT_BYTES)
        return;
    memcpy(&header, bytes, sizeof header);
    size -= sizeof header;
    memcpy(memset(program.bytes, 0, sizeof program.bytes), bytes + sizeof header, size);

    empty_cache();
    /* How an operand is reached depends on its distance from the cache, and from 0. */
    const uint64_t regions[] = { PAGE, (uint64_t)cache.start, (uint64_t)cache.start - (1ULL << 32),
                                 1ULL << 40 };
    program.address = regions[header.region] + header.offset;
    hook_count = header.hooks;
    space.setup.time_calls = header.times_calls;
    space.setup.snapshots = header.takes_snapshots;
    space.boot.start = header.is_attached ? RT_ASK_START_ATTACHED : 0;

    check_copies(program.bytes, size, program.address);
    empty_cache();
    REQUIRE(translate(&thread, program.address, header.arrival) == TRANSLATED);
}
