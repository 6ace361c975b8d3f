#include "cache.h"

#include "emit.h"

#include <sys/resource.h>

/* A displacement in translated code that leads to an entry. */
struct link {
    uint32_t field : 29, skipped : 3;
    uint32_t next;
};

struct unit {
    uint64_t address;
    uint32_t size, next_in_bucket;
    uint32_t entry_count;
    bool has_bytes; /* they follow the entries */
    struct {
        uint32_t index, code;
    } entries[];
};

enum { ENTRY_BUCKETS = 1 << 19, PAGE_BUCKETS = 1 << 14 };
enum { LARGEST_CACHE = 512 << 20, SMALLEST_CACHE = 8 << 20, HUGE_PAGE = 2 << 20 };
enum { SMALL_PAGES = 512 << 10 };
enum { TABLE_BYTES = LOOKUP_TABLES * LOOKUP_TABLE_SIZE * sizeof(uint64_t) };

struct cache cache;

static struct {
    uint32_t *entry_buckets, *page_buckets;
    struct link *links;
    uint8_t *units;
    uint32_t entry_count, link_count, unit_bytes;
} used;

/* The parts of the cache, in sixteenths of its size. The last holds the buckets too. */
enum { STUBS_AT = 5, ENTRIES_AT = 8, SITES_AT = 11, LINKS_AT = 13, UNITS_AT = 14, PARTS = 16 };

enum { INDEX_BITS = 22, INDEX_MASK = (1 << INDEX_BITS) - 1 };
_Static_assert((size_t)LARGEST_CACHE / PARTS * (SITES_AT - ENTRIES_AT) / sizeof(struct entry) <= INDEX_MASK,
               "an index fits");

static uint8_t *part(unsigned sixteenths)
{
    return cache.start + cache.size / PARTS * sixteenths;
}

static uint64_t missed(enum arrival arrival)
{
    return (uint64_t)(arrival == ARRIVE_RETURN          ? missed_return
                      : arrival == ARRIVE_INDIRECT_JUMP ? missed_jump
                                                        : missed_call);
}

static bool overlap(const void *memory, uint64_t size, uint64_t start, uint64_t end)
{
    return memory && (uint64_t)memory < end && start < (uint64_t)memory + size;
}

/* The top of the first 2 GB is the last that a heap grows into. AddressSanitizer's shadow starts above it. */
static uint64_t *map_tables(uint64_t start, uint64_t end)
{
    enum { HIGHEST = 0x7fc00000, STEP = 0x2000000, LOWEST = 0x80000 };

    for (int64_t next = HIGHEST; next > -STEP; next -= STEP) {
        uint64_t hint = RT_MAX(next, LOWEST);
        if (overlap((void *)hint, TABLE_BYTES, start, end))
            continue;
        uint64_t *tables = map_memory(hint, TABLE_BYTES, PROT_READ | PROT_WRITE);
        if ((uint64_t)tables == hint || !tables)
            return tables;
        SYSTEM(SYS_munmap, tables, TABLE_BYTES);
    }
    return NULL;
}

static uint64_t choose_size(void)
{
    struct rlimit limit = { RLIM_INFINITY }, data_limit = limit;
    uint64_t size = LARGEST_CACHE;

    SYSTEM(SYS_prlimit64, 0, RLIMIT_AS, NULL, &limit);
    SYSTEM(SYS_prlimit64, 0, RLIMIT_DATA, NULL, &data_limit);
    while (size > SMALLEST_CACHE && size > RT_MIN(limit.rlim_cur, data_limit.rlim_cur) / 16)
        size /= 2;
    return size;
}

/*
 * RIP-relative operands are cheapest within 2 GB of the cache. So it goes below a position-independent
 * program, or else among the libraries, since low addresses can be named directly.
 */
static uint8_t *map_code(uint64_t start, uint64_t end)
{
    const uint64_t gigabyte = 1 << 30, program = space.boot.program_address;
    const uint64_t hints[] = { program > 8 * gigabyte ? (program - gigabyte) & -(uint64_t)HUGE_PAGE : 0, 0,
                               (space.own_start - gigabyte) & -(uint64_t)HUGE_PAGE };

    for (size_t i = 0; i < RT_COUNT(hints); i++) {
        uint64_t hint = hints[i] ? hints[i] - SMALL_PAGES : 0;
        uint8_t *code = map_memory(hint, cache.size, PROT_READ | PROT_WRITE | PROT_EXEC);
        if (!overlap(code, cache.size, start, end))
            return code;
        SYSTEM(SYS_munmap, code, cache.size);
    }
    return NULL;
}

static uint32_t entry_bucket_count(void)
{
    return RT_MIN(ENTRY_BUCKETS, cache.size / 128);
}

/* Each part starts with small pages, which is all that a short program then pays for. */
static void prefer_huge_pages(void)
{
    static const uint8_t bounds[] = { 0, STUBS_AT, ENTRIES_AT, SITES_AT, LINKS_AT, UNITS_AT, PARTS - 1 };

    for (size_t i = 0; i + 1 < RT_COUNT(bounds) && cache.size == LARGEST_CACHE; i++)
        SYSTEM(SYS_madvise, part(bounds[i]) + SMALL_PAGES,
               part(bounds[i + 1]) - part(bounds[i]) - SMALL_PAGES, MADV_HUGEPAGE);
}

bool cache_create(uint64_t start, uint64_t end)
{
    cache.size = choose_size();
    cache.start = map_code(start, end);
    cache.tables = map_tables(start, end);
    if (!cache.start || !cache.tables) {
        cache_destroy();
        return false;
    }
    cache.stubs = part(STUBS_AT);
    cache.entries = (struct entry *)part(ENTRIES_AT);
    cache.sites = (struct site *)part(SITES_AT);
    cache.site_count = 0;
    used.links = (struct link *)part(LINKS_AT);
    used.units = part(UNITS_AT);
    used.entry_buckets = (uint32_t *)part(PARTS) - entry_bucket_count();
    used.page_buckets = used.entry_buckets - PAGE_BUCKETS;
    used.entry_count = used.link_count = 1;
    used.unit_bytes = sizeof(struct unit);

    prefer_huge_pages();
    SYSTEM(SYS_madvise, cache.tables, TABLE_BYTES, MADV_POPULATE_WRITE);
    for (unsigned arrival = 0; arrival < LOOKUP_TABLES; arrival++) {
        uint64_t *table = lookup_table(arrival), count = LOOKUP_TABLE_SIZE;
        __asm__ volatile("rep stosq" : "+D"(table), "+c"(count) : "a"(missed(arrival)) : "memory");
        /* An entry that finds that it is the wrong one has yet to give RCX back. */
        emit_far_jump(emit_padding(emit_return_rcx(cache.start + (size_t)arrival * THUNK_SIZE), 5),
                      missed(arrival));
    }
    emit_far_jump(cache.start + THUNK_ENTER, (uint64_t)enter_translator);
    cache.code = cache.start + THUNK_ENTER + THUNK_SIZE;
    return true;
}

void cache_destroy(void)
{
    if (cache.start)
        SYSTEM(SYS_munmap, cache.start, cache.size);
    if (cache.tables)
        SYSTEM(SYS_munmap, cache.tables, TABLE_BYTES);
    cache.start = NULL;
    cache.tables = NULL;
}

bool cache_overlaps(uint64_t start, uint64_t end)
{
    return overlap(cache.start, cache.size, start, end) || overlap(cache.tables, TABLE_BYTES, start, end);
}

/* Each thread that runs sees the flag at its next time stamp. */
bool cache_replace(uint64_t start, uint64_t end)
{
    STORE_FENCED(cache.is_emptying, 1);
    for (struct thread *thread = space.threads; thread; thread = thread->next)
        while (LOAD(thread->uses_cache))
            SYSTEM(SYS_sched_yield);
    cache_destroy();

    bool created = cache_create(start, end);
    STORE(cache.is_emptying, !created);
    return created;
}

bool cache_make_room(void)
{
    bool has_room = cache.start && cache.code + UNIT_CODE < part(STUBS_AT) &&
                    cache.stubs + UNIT_CODE < part(ENTRIES_AT) &&
                    (uint8_t *)&cache.entries[used.entry_count + ENTRIES_PER_UNIT] < part(SITES_AT) &&
                    (uint8_t *)&cache.sites[cache.site_count + ENTRIES_PER_UNIT] < part(LINKS_AT) &&
                    (uint8_t *)&used.links[used.link_count + ENTRIES_PER_UNIT] < part(UNITS_AT) &&
                    used.units + used.unit_bytes + UNIT_CODE < (uint8_t *)used.page_buckets;
    return has_room || cache_replace(0, 0);
}

/* Neighbouring addresses get neighbouring buckets, so a small program touches few pages. */
static uint32_t *entry_bucket(uint64_t address)
{
    return &used.entry_buckets[((address >> 3) + (address >> 22) * 0x9e37) & (entry_bucket_count() - 1)];
}

/* Most searches fail. So above the index of its first entry, a bucket has a bit for each key in its chain. */
static uint32_t filter_bit(uint64_t key)
{
    return 1U << (INDEX_BITS + (rt_hash(key) >> 32) % (32 - INDEX_BITS));
}

void cache_prefetch(uint64_t address)
{
    __builtin_prefetch(entry_bucket(address));
}

struct entry *cache_find(uint64_t address, enum arrival arrival)
{
    uint64_t key = address << 3 | arrival;
    uint32_t bucket = LOAD(*entry_bucket(address));

    for (uint32_t i = bucket & filter_bit(key) ? bucket & INDEX_MASK : 0; i;
         i = cache.entries[i].next_in_bucket)
        if (cache.entries[i].key == key)
            return &cache.entries[i];
    return NULL;
}

static struct entry *find_or_add(uint64_t address, enum arrival arrival)
{
    struct entry *entry = cache_find(address, arrival);
    uint32_t *bucket = entry_bucket(address);

    if (entry)
        return entry;
    entry = &cache.entries[used.entry_count];
    *entry = (struct entry){ .key = address << 3 | arrival, .next_in_bucket = *bucket & INDEX_MASK };
    STORE(*bucket, (*bucket & ~INDEX_MASK) | filter_bit(entry->key) | used.entry_count++);
    return entry;
}

static uint64_t *table_slot(const struct entry *entry)
{
    return &lookup_table(entry_arrival(entry))[(uint16_t)entry_address(entry)];
}

void cache_add_to_table(const struct entry *entry)
{
    uint32_t code = LOAD(entry->code);

    if (!code)
        return;
    STORE_FENCED(*table_slot(entry), (uint64_t)cache.start + code);
    if (LOAD(entry->code) != code) /* another thread has just forgotten it */
        STORE(*table_slot(entry), missed(entry_arrival(entry)));
}

const struct site *cache_find_site(uint64_t code)
{
    uint32_t low = 0, high = LOAD(cache.site_count);

    if (!overlap(cache.start, cache.size / PARTS * STUBS_AT, code, code + 1))
        return NULL;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (cache.sites[middle].code <= code - (uint64_t)cache.start)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &cache.sites[low - 1] : NULL;
}

/* The field lies within one cache line, so a thread that runs it sees the old target or the new one. */
static void aim(struct link link, struct entry *entry)
{
    if (!entry->code && !entry->stub) {
        entry->stub = cache_offset(cache.stubs);
        if (entry_arrival(entry) == ARRIVE_JUMP || entry_arrival(entry) == ARRIVE_LOOP)
            cache.stubs = emit_advance(cache.stubs, 1);
        cache.stubs = emit_enter(cache.stubs, (uint32_t)(entry - cache.entries) * 2 + 1);
    }
    uint32_t displacement =
        (entry->code ? entry->code : entry->stub) + link.skipped - (link.field + sizeof displacement);
    __asm__ volatile("movl %1, (%0)" : : "r"(cache.start + link.field), "r"(displacement) : "memory");
}

void cache_link(uint8_t *field, uint64_t address, enum arrival arrival, unsigned skipped)
{
    struct entry *entry = find_or_add(address, arrival);
    struct link link = { cache_offset(field), skipped, entry->first_link };

    used.links[used.link_count] = link;
    entry->first_link = used.link_count++;
    aim(link, entry);
}

static void set_code(struct entry *entry, uint32_t code, uint32_t body)
{
    STORE(entry->body, body);
    STORE(entry->code, code);
    if ((unsigned)entry_arrival(entry) < LOOKUP_TABLES) {
        if (!code)
            __atomic_thread_fence(__ATOMIC_SEQ_CST);
        /* A new return address takes no slot from one that is in use, since it may never be returned to. */
        uint64_t *slot = table_slot(entry), empty = missed(entry_arrival(entry));
        STORE(*slot, code && *slot == empty ? (uint64_t)cache.start + code : empty);
    }
    for (uint32_t i = entry->first_link; i; i = used.links[i].next)
        aim(used.links[i], entry);
}

static uint32_t *page_bucket(uint64_t address)
{
    return &used.page_buckets[address / PAGE % PAGE_BUCKETS];
}

static uint8_t *bytes_of(struct unit *unit)
{
    return (uint8_t *)&unit->entries[unit->entry_count];
}

void cache_add_unit(uint64_t address, uint32_t size, const uint8_t *bytes, const struct new_entry *entries,
                    unsigned entry_count)
{
    struct unit *unit = (struct unit *)(used.units + used.unit_bytes);

    *unit = (struct unit){ address, size, *page_bucket(address), entry_count, bytes != NULL };
    *page_bucket(address) = used.unit_bytes;
    if (bytes)
        memcpy(bytes_of(unit), bytes, size);
    used.unit_bytes = (bytes_of(unit) + (bytes ? size : 0) - used.units + 7) & -8;

    for (unsigned i = 0; i < entry_count; i++) {
        struct entry *entry = find_or_add(entries[i].address, entries[i].arrival);
        unit->entries[i].index = (uint32_t)(entry - cache.entries);
        unit->entries[i].code = entries[i].code;
        set_code(entry, entries[i].code, entries[i].body);
    }
}

static bool is_stale(struct unit *unit, uint64_t start, uint64_t end, const uint8_t *bytes)
{
    uint64_t first = RT_MAX(start, unit->address), last = RT_MIN(end, unit->address + unit->size);

    return first < last &&
           (!bytes || !unit->has_bytes ||
            memcmp(bytes_of(unit) + (first - unit->address), bytes + (first - start), last - first) != 0);
}

static void forget_stale(uint64_t start, uint64_t end, const uint8_t *bytes)
{
    uint64_t first = page_start(start - RT_MIN(start, UNIT_BYTES));
    uint64_t pages = RT_MIN((end - first + PAGE - 1) / PAGE, PAGE_BUCKETS);

    for (uint64_t page = 0; page < pages && cache.start; page++) {
        for (uint32_t *next = page_bucket(first + page * PAGE); *next;) {
            struct unit *unit = (struct unit *)(used.units + *next);
            if (!is_stale(unit, start, end, bytes)) {
                next = &unit->next_in_bucket;
                continue;
            }
            if (cache.stubs + UNIT_CODE >= part(ENTRIES_AT)) { /* no room for the stubs of its entries */
                cache_replace(0, 0);
                return;
            }
            *next = unit->next_in_bucket;
            for (uint32_t i = 0; i < unit->entry_count; i++)
                if (cache.entries[unit->entries[i].index].code == unit->entries[i].code)
                    set_code(&cache.entries[unit->entries[i].index], 0, 0);
        }
    }
}

void cache_forget(uint64_t start, uint64_t end)
{
    forget_stale(start, end, NULL);
}

void cache_forget_changed(uint64_t address, uint32_t size, const uint8_t *bytes)
{
    forget_stale(address, address + size, bytes);
}
