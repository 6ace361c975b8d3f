/* Expected output: the comments after .exp(TOOL), with their labels filled in. */
#include "base/util.h"
#include "ptt/compiler.h"

#include <stdio.h>

enum { ADDRESS_BYTES = 8, ADDRESS_DIGITS = 16 };

void rt_ptt_begin_expectation(struct rt_compiler *compiler)
{
    struct retread_compilation *result = compiler->result;
    struct rt_text_span tool = rt_scan_word(&compiler->scanner, "_-.");
    const char *name =
        rt_ptt_name(compiler, "%s%.*s.exp", tool.length ? "-" : "", (int)tool.length, tool.start);

    for (size_t i = 0; name && i < result->file_count; i++)
        if (!strcmp(result->files[i].view.name, name))
            rt_scan_fail(&compiler->scanner, tool.start, "a second .exp(%.*s): join the two",
                         RT_SPAN_ARGUMENTS(tool));
    compiler->expectation = rt_ptt_add_file(compiler, RETREAD_COMPILED_EXPECTATION, name);
}

/* ".N" after a label. */
static unsigned read_kept_bytes(struct rt_scanner *scanner)
{
    const char *at = scanner->at;
    if (scanner->end - at < 2 || at[0] != '.' || at[1] < '0' || at[1] > '9')
        return ADDRESS_BYTES;

    scanner->at++;
    uint64_t bytes = rt_scan_integer(scanner, 64, "the number of bytes");
    if (bytes > ADDRESS_BYTES)
        rt_scan_fail(scanner, at + 1, "integer too big: a label has %d bytes", ADDRESS_BYTES);
    return RT_MIN(bytes, ADDRESS_BYTES);
}

/* What follows a '%'. */
static void expand_label(struct rt_compiler *compiler)
{
    struct rt_scanner *scanner = &compiler->scanner;
    char style = scanner->at < scanner->end ? *scanner->at : '\0';
    bool padded = style == '0' || style == '?';

    scanner->at += padded || style == '%';
    if (style == '%') {
        rt_ptt_append(compiler, compiler->expectation, "%", 1);
        return;
    }
    uint64_t value = rt_scan_label(scanner, &compiler->result->labels);
    unsigned kept = read_kept_bytes(scanner);
    char digits[ADDRESS_DIGITS + 1];
    int length = snprintf(digits, sizeof digits, padded ? "%016lx" : "%lx", rt_load(&value, kept));
    if (style == '?')
        memset(digits, '?', ADDRESS_DIGITS - 2 * kept);
    rt_ptt_append(compiler, compiler->expectation, digits, length);
}

void rt_ptt_expect_line(struct rt_compiler *compiler)
{
    struct rt_scanner *scanner = &compiler->scanner;
    const char *remark = memchr(scanner->at, '#', scanner->end - scanner->at);

    if (remark)
        scanner->end = remark;
    while (scanner->end > scanner->at && (scanner->end[-1] == ' ' || scanner->end[-1] == '\t'))
        scanner->end--;
    if (remark && scanner->at == scanner->end)
        return;

    while (scanner->at < scanner->end) {
        const char *character = scanner->at++;
        if (*character == '%')
            expand_label(compiler);
        else
            rt_ptt_append(compiler, compiler->expectation, character, 1);
    }
    rt_ptt_append(compiler, compiler->expectation, "\n", 1);
}
