#include "flow/code/code.h"

#include "base/arena.h"
#include "base/lock.h"
#include "base/map.h"
#include "base/pages.h"
#include "base/util.h"

#include <pthread.h>

enum {
    MOST_SLABS = 2048, /* 67 million blocks */
    IDS_AT_ONCE = 128,
    BYTES_PER_BUCKET = 16,
    BYTES_PER_PAGE = 8 << 10, /* of code, for one page of buckets */
    MOST_BUCKET_PAGES = 1 << 12,
};

struct rt_code {
    struct rt_block *slabs[MOST_SLABS]; /* a huge page each */
    pthread_mutex_t lock;
    _Atomic uint32_t id_limit;
    bool large;
    uint32_t unit_count;
    struct rt_map straddlers; /* a hash of unit, offset and bytes, to the unit with their copy */
    struct rt_arena arena;
};

struct rt_code *rt_code_create(bool large)
{
    struct rt_code *code = calloc(1, sizeof *code);
    if (code) {
        pthread_mutex_init(&code->lock, NULL);
        code->large = large;
    }
    return code;
}

void rt_code_destroy(struct rt_code *code)
{
    if (!code)
        return;
    for (size_t i = 0; i < MOST_SLABS && code->slabs[i]; i++)
        rt_pages_free(code->slabs[i], RT_HUGE_PAGE);
    rt_map_release(&code->straddlers);
    rt_arena_release(&code->arena);
    pthread_mutex_destroy(&code->lock);
    free(code);
}

static struct rt_unit *add_unit(struct rt_code *code, struct rt_unit unit)
{
    size_t pages = 1;
    while (pages < MOST_BUCKET_PAGES && pages * BYTES_PER_PAGE < unit.size)
        pages *= 2;

    struct rt_unit *added = rt_arena_alloc(&code->arena, sizeof unit);
    unit.bucket_pages = added ? rt_arena_alloc(&code->arena, pages * sizeof *unit.bucket_pages) : NULL;
    if (!unit.bucket_pages)
        return NULL;
    unit.page_mask = pages - 1;
    unit.number = code->unit_count++;
    *added = unit;
    return added;
}

struct rt_unit *rt_code_add_unit(struct rt_code *code, const uint8_t *bytes, uint64_t first, uint64_t size,
                                 struct retread_binary *binary)
{
    pthread_mutex_lock(&code->lock);
    struct rt_unit *unit = add_unit(code, (struct rt_unit){ bytes, first, size, binary });
    pthread_mutex_unlock(&code->lock);
    return unit;
}

uint32_t rt_code_id_limit(const struct rt_code *code)
{
    return code->id_limit;
}

static bool reserve_ids(struct rt_code_writer *writer)
{
    struct rt_code *code = writer->code;

    pthread_mutex_lock(&code->lock);
    uint32_t first = code->id_limit, slab = first / RT_SLAB_BLOCKS;
    if (slab < MOST_SLABS && !code->slabs[slab])
        code->slabs[slab] = rt_pages_alloc(RT_HUGE_PAGE, code->large || slab);
    bool reserved = slab < MOST_SLABS && code->slabs[slab];
    if (reserved) {
        writer->next_id = first ? first : 1; /* id 0 ends a bucket's chain */
        writer->end_id = first + IDS_AT_ONCE;
        code->id_limit = writer->end_id;
    }
    pthread_mutex_unlock(&code->lock);
    writer->out_of_memory |= !reserved;
    return reserved;
}

/* Zeroed room for a block. Its id is used up only when it is published. */
static struct rt_block *draft(struct rt_code_writer *writer)
{
    if (writer->next_id == writer->end_id && !reserve_ids(writer))
        return NULL;
    return rt_code_block(writer->code, writer->next_id);
}

static _Atomic uint32_t *add_bucket_page(struct rt_code_writer *writer, const struct rt_unit *unit,
                                         _Atomic uint32_t *_Atomic *page)
{
    size_t buckets = RT_MIN(unit->size, (uint64_t)BYTES_PER_PAGE) / BYTES_PER_BUCKET + 1;
    RT_LOCK(&writer->code->lock);

    if (!*page)
        *page = rt_arena_alloc(&writer->code->arena, buckets * sizeof **page);
    writer->out_of_memory |= !*page;
    return *page;
}

/* NULL when memory runs out. */
RT_INLINE _Atomic uint32_t *bucket_of(struct rt_code_writer *writer, const struct rt_unit *unit,
                                      uint64_t offset)
{
    uint64_t within = offset - unit->first;
    _Atomic uint32_t *_Atomic *page = &unit->bucket_pages[within / BYTES_PER_PAGE & unit->page_mask];
    _Atomic uint32_t *buckets =
        atomic_load_explicit(page, memory_order_acquire) ?: add_bucket_page(writer, unit, page);

    return buckets ? &buckets[within % BYTES_PER_PAGE / BYTES_PER_BUCKET] : NULL;
}

/* `cut_at` is 0 for a whole block. */
static struct rt_block *search(const struct rt_code *code, uint32_t id, uint64_t offset, unsigned mode,
                               unsigned cut_at)
{
    while (id) {
        struct rt_block *block = rt_code_block(code, id);
        if (block->shown.offset == offset && block->shown.mode == mode &&
            (rt_block_traits(block) & RT_BLOCK_CUT ? block->shown.instructions : 0) == cut_at)
            return block;
        id = block->same_bucket;
    }
    return NULL;
}

/* `head` is the chain that was searched. Returns the draft, or the same block from a thread that was first.
 */
static struct rt_block *publish(struct rt_code_writer *writer, struct rt_block *block,
                                _Atomic uint32_t *bucket, uint32_t head, unsigned cut_at)
{
    block->shown.id = writer->next_id;
    block->same_bucket = head;
    while (!atomic_compare_exchange_strong(bucket, &head, block->shown.id)) {
        struct rt_block *rival = search(writer->code, head, block->shown.offset, block->shown.mode, cut_at);
        if (rival) {
            memset(block, 0, sizeof *block);
            return rival;
        }
        block->same_bucket = head;
    }
    writer->next_id++;
    return block;
}

bool rt_code_decode(struct rt_block *block, struct rt_unit *unit, uint64_t offset, enum retread_mode mode)
{
    enum { REACH = RETREAD_BLOCK_MAX_INSTRUCTIONS * RETREAD_INSTRUCTION_MAX_SIZE + RT_X86_LOOKAHEAD };
    const uint8_t *bytes = unit->bytes + (offset - unit->first);
    uint64_t available = unit->size - (offset - unit->first);
    uint8_t padded[REACH];

    if (available < REACH) {
        memset(padded, 0, sizeof padded);
        bytes = memcpy(padded, bytes, available);
    }
    struct rt_x86_instruction last;
    size_t size;
    unsigned count = rt_x86_decode_run(bytes, available, mode, block->shown.lengths,
                                       RETREAD_BLOCK_MAX_INSTRUCTIONS, &size, &last);
    if (!count)
        return false;
    block->shown.offset = offset;
    block->shown.size = size;
    block->shown.instructions = count;
    block->shown.branch = last.branch;
    block->shown.mode = mode;
    block->shown.reserved = last.role | (last.wraps16 ? RT_BLOCK_WRAPS16 : 0);
    block->displacement = last.displacement;
    block->unit = unit;
    return true;
}

static struct rt_block *find(struct rt_code_writer *writer, struct rt_unit *unit, uint64_t offset,
                             enum retread_mode mode, unsigned traits)
{
    __builtin_prefetch(unit->bytes + (offset - unit->first));
    _Atomic uint32_t *bucket = bucket_of(writer, unit, offset);
    if (!bucket)
        return NULL;
    uint32_t head = atomic_load_explicit(bucket, memory_order_acquire);
    struct rt_block *block = search(writer->code, head, offset, mode, 0);
    if (block)
        return block;
    block = draft(writer);
    if (!block || !rt_code_decode(block, unit, offset, mode))
        return NULL;
    block->shown.reserved |= traits;
    return publish(writer, block, bucket, head, 0);
}

struct rt_block *rt_code_find(struct rt_code_writer *writer, struct rt_unit *unit, uint64_t offset,
                              enum retread_mode mode)
{
    return find(writer, unit, offset, mode, 0);
}

struct rt_block *rt_code_make_link(struct rt_code_writer *writer, struct rt_block *block, enum rt_link link)
{
    if (!rt_block_can_link(block, link))
        return NULL;
    struct rt_block *linked =
        find(writer, block->unit, rt_block_link_offset(block, link), block->shown.mode, 0);
    if (linked)
        atomic_store_explicit(&block->links[link], linked, memory_order_release);
    return linked;
}

struct rt_block *rt_code_cut(struct rt_code_writer *writer, const struct rt_block *block,
                             unsigned instructions)
{
    const struct retread_block *whole = &block->shown;
    _Atomic uint32_t *bucket = bucket_of(writer, block->unit, whole->offset);
    if (!bucket)
        return NULL;
    uint32_t head = atomic_load_explicit(bucket, memory_order_acquire);
    struct rt_block *cut = search(writer->code, head, whole->offset, whole->mode, instructions);
    if (cut)
        return cut;
    cut = draft(writer);
    if (!cut)
        return NULL;

    cut->unit = block->unit;
    cut->shown = (struct retread_block){
        .offset = whole->offset, .instructions = instructions, .mode = whole->mode, .reserved = RT_BLOCK_CUT
    };
    for (unsigned i = 0; i < instructions; i++)
        cut->shown.size += cut->shown.lengths[i] = whole->lengths[i];
    return publish(writer, cut, bucket, head, instructions);
}

static struct rt_unit *unit_of_copy(struct rt_code *code, const struct rt_unit *unit, uint64_t offset,
                                    const uint8_t *bytes, size_t length)
{
    for (uint64_t key = rt_hash_bytes(bytes, length) ^ rt_hash(offset) ^ (uintptr_t)unit->binary;; key++) {
        uint64_t *known = rt_map_insert(&code->straddlers, key);
        if (!known)
            return NULL;
        if (!*known) {
            const uint8_t *copy = (uint8_t *)rt_arena_text(&code->arena, (const char *)bytes, length);
            *known =
                copy ? (uintptr_t)add_unit(code, (struct rt_unit){ copy, offset, length, unit->binary }) : 0;
        }
        struct rt_unit *found = (struct rt_unit *)*known;
        if (!found || (found->binary == unit->binary && found->first == offset && found->size == length &&
                       !memcmp(found->bytes, bytes, length)))
            return found;
    }
}

struct rt_block *rt_code_straddle(struct rt_code_writer *writer, const struct rt_unit *unit, uint64_t offset,
                                  enum retread_mode mode, const uint8_t *bytes, size_t length)
{
    pthread_mutex_lock(&writer->code->lock);
    struct rt_unit *copy = unit_of_copy(writer->code, unit, offset, bytes, length);
    pthread_mutex_unlock(&writer->code->lock);
    writer->out_of_memory |= !copy;
    return copy ? find(writer, copy, offset, mode, RT_BLOCK_STRADDLES) : NULL;
}

const uint8_t *retread_block_code(const struct retread_block *block)
{
    const struct rt_unit *unit = block ? rt_block_of(block)->unit : NULL;
    return unit ? unit->bytes + (block->offset - unit->first) : NULL;
}

struct retread_binary *retread_block_binary(const struct retread_block *block)
{
    return block ? rt_block_of(block)->unit->binary : NULL;
}

int32_t retread_block_displacement(const struct retread_block *block)
{
    return block ? rt_block_of(block)->displacement : 0;
}
