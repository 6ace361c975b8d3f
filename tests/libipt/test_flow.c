/* What the differential tests leave open: how blocks are joined, and the differences that docs/libipt.md
 * lists. */
#include "library.h"

#include <retread/compile.h>

#include "base/util.h"
#include "support/testing.h"

#include <stdio.h>

enum { ORIGIN = 0x1000 };

static const struct library *pt;
static struct retread_compilation *compilation;
static struct pt_config config;
static const char *code_path;

/* Tracing starts at the first instruction. */
static void compile(const char *text)
{
    char source[2048];
    int size = snprintf(
        source, sizeof source,
        "org %d\nbits 64\n; @pt psb()\n; @pt mode.exec(64bit)\n; @pt fup(3: %d)\n; @pt psbend()\n%s\n",
        ORIGIN, ORIGIN, text);

    retread_compilation_destroy(compilation);
    assert_ok(retread_compile(test_file("case.ptt", source, size), NULL, &compilation, &error));
    const struct retread_compiled_file *trace = retread_compilation_file(compilation, RETREAD_COMPILED_TRACE);
    const struct retread_compiled_file *code = retread_compilation_file(compilation, RETREAD_COMPILED_CODE);
    code_path = test_file("case.bin", code->bytes, code->size);
    config =
        (struct pt_config){ sizeof config, (uint8_t *)trace->bytes, (uint8_t *)trace->bytes + trace->size };
}

static struct pt_block_decoder *open_blocks(void)
{
    struct pt_block_decoder *decoder = pt->blk_alloc_decoder(&config);
    assert_int_equal(pt->image_add_file(pt->blk_get_image(decoder), code_path, 0, UINT64_MAX, NULL, ORIGIN),
                     0);
    return decoder;
}

/* Each block as "first-last/count:class", from the origin. Frees the decoder. */
static void assert_blocks(struct pt_block_decoder *decoder, int status, const char *expected, int error)
{
    char text[512] = "", *end = text;

    while (status >= 0 && end < text + sizeof text / 2) {
        struct pt_block block;
        if (status & pts_event_pending) {
            status = pt->blk_event(decoder, &(struct pt_event){ 0 }, sizeof(struct pt_event));
            continue;
        }
        status = pt->blk_next(decoder, &block, sizeof block);
        if (block.ninsn)
            end += sprintf(end, "%lx-%lx/%d:%d ", block.ip - ORIGIN, block.end_ip - ORIGIN, block.ninsn,
                           block.iclass);
    }
    pt->blk_free_decoder(decoder);
    assert_string_equal(text, expected);
    assert_int_equal(status, error);
}

static void assert_decodes_to(const char *expected, int error)
{
    struct pt_block_decoder *decoder = open_blocks();
    assert_blocks(decoder, pt->blk_sync_forward(decoder), expected, error);
}

static void blocks_go_through_direct_branches_unless_asked_not_to(void **state)
{
    (void)state;
    compile("nop\ncall a\nnop\na: jmp short b\nnop\nb: jmp rax\n; @pt tip.pgd(0: 0)");
    assert_decodes_to("0-a/4:4 ", -pte_eos);
    config.flags.variant.block.end_on_call = 1;
    assert_decodes_to("0-1/2:2 7-a/2:4 ", -pte_eos);
    config.flags.variant.block.end_on_jump = 1;
    assert_decodes_to("0-1/2:2 7-7/1:4 a-a/1:4 ", -pte_eos);
}

static void a_block_ends_before_its_count_overflows(void **state)
{
    (void)state;
    compile("times 70000 nop\nret\n; @pt tip.pgd(0: 0)");
    assert_decodes_to("0-fffe/65535:1 ffff-11170/4466:3 ", -pte_eos);
}

static void decoding_goes_on_after_sync_backward(void **state)
{
    (void)state;
    compile(
        "jmp rax\n; @pt tip(3: %a)\n; @pt psb()\n; @pt mode.exec(64bit)\n; @pt fup(3: %a)\n; @pt psbend()\n"
        "a: nop\nret\n; @pt tip.pgd(0: 0)");
    struct pt_block_decoder *decoder = open_blocks();
    int status = pt->blk_sync_backward(decoder);
    assert_int_equal(status, pts_event_pending);
    assert_blocks(decoder, status, "2-3/2:3 ", -pte_eos);
}

static void a_return_with_a_target_pops_the_return_stack(void **state)
{
    (void)state;
    compile("call a\nsyscall\na: call b\nnop\nc: ret\nb: ret\n; @pt tip(3: %c)\n; @pt tnt(t)\n; @pt "
            "tip.pgd(0: 0)");
    assert_decodes_to("0-e/3:3 d-d/1:3 5-5/1:6 ", -pte_eos);
}

static void an_overflow_and_a_call_that_stops_tracing_leave_no_caller(void **state)
{
    (void)state;
    compile("call rax\na: ret\n; @pt tip(3: %a)\n; @pt ovf()\n; @pt fup(3: %a)\n; @pt tnt(t)");
    assert_decodes_to("0-0/1:2 2-2/1:3 ", -pte_retstack_empty);
    compile("call rax\na: ret\n; @pt tip.pgd(3: 0x2000)\n; @pt tip.pge(3: %a)\n; @pt tnt(t)");
    assert_decodes_to("0-0/1:2 2-2/1:3 ", -pte_retstack_empty);
}

static void a_loop_that_needs_no_trace_is_an_error(void **state)
{
    struct pt_block block;
    (void)state;

    compile("a: nop\njmp a\n; @pt tnt(t)");
    struct pt_block_decoder *decoder = open_blocks();
    pt->blk_sync_forward(decoder);
    assert_int_equal(pt->blk_event(decoder, &(struct pt_event){ 0 }, sizeof(struct pt_event)), 0);
    assert_int_equal(pt->blk_next(decoder, &block, sizeof block), -pte_bad_query);
    pt->blk_free_decoder(decoder);
}

static void the_same_code_is_decoded_anew_in_another_mode(void **state)
{
    (void)state;
    compile("a: db 0x48, 0x90\njmp far [rax]\n; @pt mode.exec(32bit)\n; @pt tip(3: %a)\n; @pt tip.pgd(0: 0)");
    assert_decodes_to("0-2/2:8 0-2/3:8 ", -pte_eos);
}

static void a_copied_image_keeps_its_cuts(void **state)
{
    (void)state;
    compile("jmp short a\ntimes 6 int3\na: nop\nret\n; @pt tip.pgd(0: 0)");
    struct pt_image *source = pt->image_alloc(NULL);
    struct pt_block_decoder *decoder = pt->blk_alloc_decoder(&config);
    assert_int_equal(pt->image_add_file(source, code_path, 0, UINT64_MAX, NULL, ORIGIN), 0);
    assert_int_equal(pt->image_add_file(source, code_path, 0, 2, NULL, ORIGIN + 4), 0);
    assert_int_equal(pt->image_copy(pt->blk_get_image(decoder), source), 0);
    pt->image_free(source);
    assert_blocks(decoder, pt->blk_sync_forward(decoder), "0-0/1:4 8-9/2:3 ", -pte_eos);
}

static void a_pending_event_must_be_taken(void **state)
{
    (void)state;
    compile("ret");
    struct pt_insn_decoder *decoder = pt->insn_alloc_decoder(&config);
    assert_int_equal(pt->insn_sync_forward(decoder), pts_event_pending);
    assert_int_equal(pt->insn_next(decoder, &(struct pt_insn){ 0 }, sizeof(struct pt_insn)),
                     -pte_event_ignored);
    pt->insn_free_decoder(decoder);
}

static void the_rest_of_a_larger_struct_is_zeroed(void **state)
{
    struct {
        struct pt_block block;
        uint64_t newer;
    } larger = { .newer = 1 };
    (void)state;

    compile("nop\nret");
    struct pt_block_decoder *decoder = open_blocks();
    pt->blk_sync_forward(decoder);
    pt->blk_event(decoder, &(struct pt_event){ 0 }, sizeof(struct pt_event));
    assert_int_equal(pt->blk_next(decoder, &larger.block, sizeof larger), -pte_eos);
    assert_int_equal(larger.block.ninsn, 2);
    assert_int_equal(larger.newer, 0);
    pt->blk_free_decoder(decoder);
}

/* More sections than a decoder keeps mapped, and an image that changes all the time. */
static void sections_may_come_and_go(void **state)
{
    enum { SECTIONS = 700 };
    struct pt_insn insn;
    (void)state;

    compile("times 1000 nop");
    struct pt_insn_decoder *decoder = pt->insn_alloc_decoder(&config);
    pt->insn_sync_forward(decoder);
    pt->insn_event(decoder, &(struct pt_event){ 0 }, sizeof(struct pt_event));
    for (uint64_t address = ORIGIN; address < ORIGIN + SECTIONS; address++) {
        pt->image_remove_by_asid(pt->insn_get_image(decoder), NULL);
        assert_int_equal(pt->insn_next(decoder, &insn, sizeof insn), -pte_nomap);
        assert_int_equal(pt->image_add_file(pt->insn_get_image(decoder), code_path, 0, 8, NULL, address), 0);
        assert_int_equal(pt->insn_next(decoder, &insn, sizeof insn), pts_eos);
        assert_int_equal(insn.ip, address);
    }
    pt->insn_free_decoder(decoder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_go_through_direct_branches_unless_asked_not_to),
        cmocka_unit_test(a_block_ends_before_its_count_overflows),
        cmocka_unit_test(decoding_goes_on_after_sync_backward),
        cmocka_unit_test(a_return_with_a_target_pops_the_return_stack),
        cmocka_unit_test(an_overflow_and_a_call_that_stops_tracing_leave_no_caller),
        cmocka_unit_test(a_loop_that_needs_no_trace_is_an_error),
        cmocka_unit_test(the_same_code_is_decoded_anew_in_another_mode),
        cmocka_unit_test(a_copied_image_keeps_its_cuts),
        cmocka_unit_test(a_pending_event_must_be_taken),
        cmocka_unit_test(the_rest_of_a_larger_struct_is_zeroed),
        cmocka_unit_test(sections_may_come_and_go),
    };
    pt = our_library();
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    retread_compilation_destroy(compilation);
    return failures;
}
