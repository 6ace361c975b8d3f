/*
 * The decoded code: a graph of blocks that threads share and extend without locks. It knows file offsets, not
 * addresses, so one graph serves every process that maps the same bytes, wherever it maps them.
 */
#ifndef RT_FLOW_CODE_CODE_H
#define RT_FLOW_CODE_CODE_H

#include <retread/flow.h>

#include "x86/decode.h"

#include <stdatomic.h>

/* A unit is a range of a file that is mapped as a whole. No block, and no link between blocks, leaves it. */
struct rt_unit {
    const uint8_t *bytes; /* at `first` */
    uint64_t first, size;
    struct retread_binary *binary;
    /* Buckets of block ids, by offset. They are made a page at a time, since most of a unit never runs. */
    _Atomic uint32_t *_Atomic *bucket_pages;
    uint32_t page_mask;
    uint32_t number; /* dense, from 0 */
};

enum rt_block_trait {
    RT_BLOCK_ROLE = 0x07,      /* enum rt_x86_role, of the last instruction */
    RT_BLOCK_CUT = 0x08,       /* the first instructions of a longer block */
    RT_BLOCK_WRAPS16 = 0x10,   /* as in struct rt_x86_instruction */
    RT_BLOCK_STRADDLES = 0x20, /* one instruction, whose end lies in the next mapping */
};

enum rt_link { RT_LINK_FOLLOWING, RT_LINK_TARGET };

struct rt_block {
    struct retread_block shown;        /* the public part; `reserved` holds its enum rt_block_trait */
    struct rt_block *_Atomic links[2]; /* by enum rt_link; NULL until that way is first taken */
    struct rt_unit *unit;
    int32_t displacement;
    uint32_t same_bucket; /* the id of the next block in its bucket, or 0 */
};

_Static_assert(sizeof(struct rt_block) == 64, "a block is one cache line");

static inline struct rt_block *rt_block_of(const struct retread_block *shown)
{
    return (struct rt_block *)shown;
}

static inline unsigned rt_block_traits(const struct rt_block *block)
{
    return block->shown.reserved;
}

static inline bool rt_block_needs_trace(const struct rt_block *block)
{
    return block->shown.branch >= RETREAD_BRANCH_CONDITIONAL;
}

static inline uint64_t rt_block_link_offset(const struct rt_block *block, enum rt_link link)
{
    return block->shown.offset + block->shown.size + (link ? block->displacement : 0);
}

static inline bool rt_block_can_link(const struct rt_block *block, enum rt_link link)
{
    return rt_block_link_offset(block, link) - block->unit->first < block->unit->size &&
           !(rt_block_traits(block) & RT_BLOCK_STRADDLES);
}

static inline struct rt_block *rt_block_link(const struct rt_block *block, unsigned link)
{
    return atomic_load_explicit(&block->links[link], memory_order_acquire);
}

/* An exit of a block: twice the block's id, plus one if its conditional branch was taken. */
static inline uint32_t rt_exit_id(const struct retread_block *block, bool taken)
{
    return 2 * block->id + taken;
}

enum { RT_SLAB_BLOCKS = (2 << 20) / sizeof(struct rt_block) };

/* Its first member is the table of slabs, through which rt_code_block() finds a block. */
struct rt_code;

/* Each thread adds blocks through one of these, which reserves ids in batches. Zero it, and set `code`. */
struct rt_code_writer {
    struct rt_code *code;
    uint32_t next_id, end_id;
    bool out_of_memory; /* why a call gave NULL; once set, it stays set */
};

/* `large` says that huge pages will pay from the start. */
struct rt_code *rt_code_create(bool large);
void rt_code_destroy(struct rt_code *code);

/* A new unit. The bytes must outlive the code. NULL when memory runs out. */
struct rt_unit *rt_code_add_unit(struct rt_code *code, const uint8_t *bytes, uint64_t first, uint64_t size,
                                 struct retread_binary *binary);

/* Every id is below the limit. One that no block has gives a block of no instructions. */
uint32_t rt_code_id_limit(const struct rt_code *code);

static inline struct rt_block *rt_code_block(const struct rt_code *code, uint32_t id)
{
    return &((struct rt_block *const *)code)[id / RT_SLAB_BLOCKS][id % RT_SLAB_BLOCKS];
}

/* NULL if no whole, valid instruction starts at the offset, which must lie in the unit. */
struct rt_block *rt_code_find(struct rt_code_writer *writer, struct rt_unit *unit, uint64_t offset,
                              enum retread_mode mode);

/* Follows a link, and makes it if need be. NULL if it leaves the unit or finds no instruction. */
struct rt_block *rt_code_make_link(struct rt_code_writer *writer, struct rt_block *block, enum rt_link link);

static inline struct rt_block *rt_code_follow(struct rt_code_writer *writer, struct rt_block *block,
                                              enum rt_link link)
{
    return rt_block_link(block, link) ?: rt_code_make_link(writer, block, link);
}

/* The block of the first `instructions`, which are fewer than all. */
struct rt_block *rt_code_cut(struct rt_code_writer *writer, const struct rt_block *block,
                             unsigned instructions);

/* The block of one instruction that starts in the unit and ends outside it. `bytes` are copied. */
struct rt_block *rt_code_straddle(struct rt_code_writer *writer, const struct rt_unit *unit, uint64_t offset,
                                  enum retread_mode mode, const uint8_t *bytes, size_t length);

/* Fills in a block that no graph holds, from as much of the unit as it can. False if that is nothing. */
bool rt_code_decode(struct rt_block *block, struct rt_unit *unit, uint64_t offset, enum retread_mode mode);

#endif
