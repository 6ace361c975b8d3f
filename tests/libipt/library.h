/* Our libipt and the system's, side by side in one process. */
#ifndef TESTS_LIBIPT_LIBRARY_H
#define TESTS_LIBIPT_LIBRARY_H

#include <intel-pt.h>

/* clang-format off */
#define LIBIPT_FUNCTIONS(X) \
    X(alloc_encoder) X(blk_alloc_decoder) X(blk_asid) X(blk_core_bus_ratio) X(blk_event) \
    X(blk_free_decoder) X(blk_get_config) X(blk_get_image) X(blk_get_offset) X(blk_get_sync_offset) \
    X(blk_next) X(blk_set_image) X(blk_sync_backward) X(blk_sync_forward) X(blk_sync_set) X(blk_time) \
    X(cpu_errata) X(enc_get_config) X(enc_get_offset) X(enc_next) X(enc_sync_set) X(errstr) \
    X(free_encoder) X(image_add_cached) X(image_add_file) X(image_alloc) X(image_copy) X(image_free) \
    X(image_name) X(image_remove_by_asid) X(image_remove_by_filename) X(image_set_callback) \
    X(insn_alloc_decoder) X(insn_asid) X(insn_core_bus_ratio) X(insn_event) X(insn_free_decoder) \
    X(insn_get_config) X(insn_get_image) X(insn_get_offset) X(insn_get_sync_offset) X(insn_next) \
    X(insn_set_image) X(insn_sync_backward) X(insn_sync_forward) X(insn_sync_set) X(insn_time) \
    X(iscache_add_file) X(iscache_alloc) X(iscache_free) X(iscache_name) X(iscache_read) \
    X(iscache_set_limit) X(library_version) X(pkt_alloc_decoder) X(pkt_free_decoder) X(pkt_get_config) \
    X(pkt_get_offset) X(pkt_get_sync_offset) X(pkt_next) X(pkt_sync_backward) X(pkt_sync_forward) \
    X(pkt_sync_set) X(qry_alloc_decoder) X(qry_cond_branch) X(qry_core_bus_ratio) X(qry_event) \
    X(qry_free_decoder) X(qry_get_config) X(qry_get_offset) X(qry_get_sync_offset) X(qry_indirect_branch) \
    X(qry_sync_backward) X(qry_sync_forward) X(qry_sync_set) X(qry_time)
/* clang-format on */

struct library {
#define POINTER(name) __typeof__(pt_##name) *name; /* NOLINT(bugprone-macro-parentheses): a declarator */
    LIBIPT_FUNCTIONS(POINTER)
#undef POINTER
};

const struct library *our_library(void);
const struct library *system_library(void);

#endif
