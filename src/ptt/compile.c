/* From a source's lines to its directives. */
#include "base/error.h"
#include "base/util.h"
#include "ptt/compiler.h"

#include <fcntl.h>

enum marker { NO_MARKER, TRACE_MARKER, SIDEBAND_MARKER };

/* Moves past the first semicolon that is not in a string. */
static bool find_comment(struct rt_scanner *scanner)
{
    for (char quote = 0; scanner->at < scanner->end;) {
        char character = *scanner->at++;
        if (quote)
            quote = character == quote ? 0 : quote;
        else if (character == '"' || character == '\'')
            quote = character;
        else if (character == ';')
            return true;
    }
    return false;
}

static enum marker read_marker(struct rt_scanner *scanner)
{
    const char *comment = scanner->at;

    while (rt_scan_accept(scanner, ';'))
        continue;
    if (rt_scan_accept(scanner, '@')) {
        if (rt_scan_keyword(scanner, "pt"))
            return TRACE_MARKER;
        if (rt_scan_keyword(scanner, "sb"))
            return SIDEBAND_MARKER;
    }
    scanner->at = comment;
    return NO_MARKER;
}

static void define_label(struct rt_compiler *compiler, struct rt_text_span name,
                         const struct rt_ptt_file *stream)
{
    struct rt_scanner *scanner = &compiler->scanner;
    uint64_t old;

    if (!name.length || memchr(name.start, '-', name.length) || (*name.start >= '0' && *name.start <= '9'))
        rt_scan_fail(scanner, name.start, "bad label '%.*s': use letters, then digits and underscores too",
                     RT_SPAN_ARGUMENTS(name));
    else if (rt_label_find(&compiler->result->labels, name, &old))
        rt_scan_fail(scanner, name.start, "duplicate label '%.*s': the code or another directive has it",
                     RT_SPAN_ARGUMENTS(name));
    else if (!rt_label_set(&compiler->result->labels, name, stream ? stream->content.count : 0))
        rt_scan_fail_memory(scanner);
}

/* Narrows the scanner to what the parentheses hold. */
static void enter_arguments(struct rt_scanner *scanner, struct rt_text_span name)
{
    if (!name.length)
        rt_scan_fail(scanner, name.start, "no directive: expected NAME(ARGUMENTS)");
    if (!rt_scan_accept(scanner, '('))
        rt_scan_fail(scanner, scanner->at, "missing '(' after '%.*s'", RT_SPAN_ARGUMENTS(name));

    const char *arguments = scanner->at, *closing = memchr(arguments, ')', scanner->end - arguments);
    if (!closing) {
        rt_scan_fail(scanner, scanner->end, "missing ')' after the arguments");
        return;
    }
    scanner->at = closing + 1;
    if (!rt_scan_accept(scanner, '#') && !rt_scan_accept(scanner, ';'))
        rt_scan_finish(scanner);
    scanner->at = arguments;
    scanner->end = closing;
}

static void end_trace(struct rt_compiler *compiler)
{
    struct retread_compilation *result = compiler->result;
    struct rt_text_span name = { "eos", strlen("eos") };

    if (!rt_label_set(&result->labels, name, result->files[RETREAD_COMPILED_TRACE].content.count))
        rt_scan_fail_memory(&compiler->scanner);
}

static void compile_directive(struct rt_compiler *compiler, enum marker marker)
{
    struct rt_scanner *scanner = &compiler->scanner;
    bool for_trace = marker == TRACE_MARKER;
    struct rt_text_span name = rt_scan_word(scanner, "_.-");

    if (rt_scan_accept(scanner, ':')) {
        define_label(compiler, name,
                     for_trace ? &compiler->result->files[RETREAD_COMPILED_TRACE] : compiler->sideband);
        name = rt_scan_word(scanner, "_.-");
    }
    enter_arguments(scanner, name);
    if (scanner->status)
        return;

    if (for_trace && rt_span_is(name, ".exp")) {
        end_trace(compiler);
        rt_ptt_begin_expectation(compiler);
    } else if (compiler->expectation) {
        rt_scan_fail(scanner, name.start,
                     "a directive among the expected output: move it above the first .exp");
    } else if (!(for_trace ? rt_ptt_packet_directive : rt_ptt_sideband_directive)(compiler, name)) {
        rt_scan_fail(scanner, name.start, "unknown directive '%.*s' after %s", RT_SPAN_ARGUMENTS(name),
                     for_trace ? "@pt" : "@sb");
    }
    rt_scan_finish(scanner);
}

static enum retread_status refuse_binary(struct rt_scanner scanner)
{
    while (rt_scan_line(&scanner)) {
        const char *zero = memchr(scanner.at, '\0', scanner.end - scanner.at);
        if (zero)
            rt_scan_fail(&scanner, zero,
                         "a zero byte: this is UTF-16, or not text; save the source as UTF-8");
    }
    return scanner.status;
}

static enum retread_status compile_text(struct rt_compiler *compiler)
{
    struct rt_scanner *scanner = &compiler->scanner;

    RT_TRY(refuse_binary(*scanner));
    rt_ptt_add_file(compiler, RETREAD_COMPILED_TRACE, rt_ptt_name(compiler, ".pt"));
    rt_ptt_add_file(compiler, RETREAD_COMPILED_CODE, rt_ptt_name(compiler, ".bin"));
    rt_ptt_add_file(compiler, RETREAD_COMPILED_LISTING, rt_ptt_name(compiler, ".lst"));
    RT_TRY(scanner->status);
    RT_TRY(rt_ptt_assemble(compiler));

    bool is_empty = !compiler->result->files[RETREAD_COMPILED_CODE].content.count;
    while (rt_scan_line(scanner)) {
        if (!find_comment(scanner))
            continue;
        enum marker marker = read_marker(scanner);
        is_empty &= !marker;
        if (marker)
            compile_directive(compiler, marker);
        else if (compiler->expectation)
            rt_ptt_expect_line(compiler);
    }
    RT_TRY(scanner->status);
    if (is_empty)
        return rt_fail(scanner->error, RETREAD_ERR_FORMAT, "%s is empty: it has neither code nor directives",
                       scanner->path);
    end_trace(compiler);

    for (size_t i = 0; i < compiler->result->file_count; i++) {
        struct rt_ptt_file *file = &compiler->result->files[i];
        file->view.bytes = (const uint8_t *)(file->content.items ? file->content.items : "");
        file->view.size = file->content.count;
    }
    return scanner->status;
}

static struct rt_text_span stem_of(const char *path)
{
    const char *name = basename(path), *period = strrchr(name, '.');
    return (struct rt_text_span){ name, period && period != name ? (size_t)(period - name) : strlen(name) };
}

static enum retread_status compile_file(struct rt_compiler *compiler, const char *path,
                                        struct retread_error *error)
{
    RT_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &compiler->result->source))
        return rt_fail_errno(error, "cannot read %s", path);

    struct rt_ptt_file source = { 0 };
    enum retread_status status = rt_ptt_read(&source, fd, path, error);
    if (!status) {
        compiler->stem = stem_of(path);
        compiler->scanner =
            rt_scanner_of(path, (struct rt_text_span){ source.content.items, source.content.count }, error);
        status = compile_text(compiler);
    }
    RT_RELEASE(&source.content);
    return status;
}

enum retread_status retread_compile(const char *path, const struct retread_compile_options *options,
                                    struct retread_compilation **compilation, struct retread_error *error)
{
    RT_REQUIRE(path && compilation, error);
    struct rt_compiler compiler = { 0 };
    RT_TRY(rt_copy_options(&compiler.options, sizeof compiler.options, options, error));
    compiler.result = calloc(1, sizeof *compiler.result);
    if (!compiler.result)
        return rt_fail_memory(error);

    enum retread_status status = compile_file(&compiler, path, error);
    if (status)
        retread_compilation_destroy(compiler.result);
    else
        *compilation = compiler.result;
    return status;
}

void retread_compilation_destroy(struct retread_compilation *compilation)
{
    if (!compilation)
        return;
    for (size_t i = 0; i < compilation->file_count; i++)
        RT_RELEASE(&compilation->files[i].content);
    RT_RELEASE(&compilation->warnings);
    rt_labels_release(&compilation->labels);
    rt_arena_release(&compilation->names);
    free(compilation);
}

const char *retread_compilation_warning(const struct retread_compilation *compilation, size_t index)
{
    return compilation && index < compilation->warnings.count ? compilation->warnings.items[index] : NULL;
}

bool retread_compilation_label(const struct retread_compilation *compilation, const char *name,
                               uint64_t *value)
{
    return compilation && name && value &&
           rt_label_find(&compilation->labels, (struct rt_text_span){ name, strlen(name) }, value);
}
