#include "transcript.h"

#include "base/util.h"
#include "support/testing.h"

int say_result(struct transcript *transcript, const char *call, int result)
{
    SAY(transcript, "\n%.*s = ", (int)strcspn(call, "("), call);
    if (result < 0)
        SAY(transcript, "<%s>", transcript->pt->errstr(pt_errcode(result)));
    else
        SAY(transcript, "%d", result);
    return result;
}

void say_bytes(struct transcript *transcript, const void *bytes, size_t size)
{
    fputc(' ', transcript->file);
    for (const uint8_t *byte = bytes; size--; byte++) {
        fputc_unlocked("0123456789abcdef"[*byte >> 4], transcript -> file);
        fputc_unlocked("0123456789abcdef"[*byte & 15], transcript -> file);
    }
}

char *transcribe(const struct library *library, script *run, const void *input)
{
    struct transcript transcript = { library };

    transcript.file = open_memstream(&transcript.text, &transcript.size);
    assert_non_null(transcript.file);
    run(&transcript, input);
    fputc('\n', transcript.file);
    fclose(transcript.file);
    return transcript.text;
}

static size_t line_start(const char *text, size_t at)
{
    while (at && text[at - 1] != '\n')
        at--;
    return at;
}

size_t first_difference(const char *ours, const char *theirs)
{
    size_t at = 0;

    while (ours[at] && ours[at] == theirs[at])
        at++;
    return line_start(ours, at);
}

void show_difference(const char *ours, const char *theirs)
{
    enum { CONTEXT_LINES = 4 };
    size_t line = first_difference(ours, theirs), context = line;

    for (int i = 0; i < CONTEXT_LINES && context; i++)
        context = line_start(ours, context - 1);
    printf("%.*s", (int)(line - context), ours + context);
    printf("ours:   %.*s\n", (int)strcspn(ours + line, "\n"), ours + line);
    printf("theirs: %.*s\n", (int)strcspn(theirs + line, "\n"), theirs + line);
}

bool libraries_agree(script *run, const void *input)
{
    RT_AUTO_FREE char *ours = transcribe(our_library(), run, input);
    RT_AUTO_FREE char *theirs = transcribe(system_library(), run, input);
    bool agree = !strcmp(ours, theirs);

    if (!agree)
        show_difference(ours, theirs);
    return agree;
}
