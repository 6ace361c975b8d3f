/* A report's hot lines, with their text. */
#include "views/report/report.h"

#include "base/error.h"
#include "base/text.h"
#include "base/util.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>

enum { MOST_LINES = 5000, LONGEST_TEXT = 240, LARGEST_SOURCE = 64 << 20 };

/* A source file, read from front to back. */
struct source {
    const char *path;
    FILE *file; /* NULL if it cannot or may not be read */
    uint32_t line;
    char *text;
    size_t capacity;
};

/* Debug information is untrusted and reports are passed around, so it must not pull in just any file. */
static bool is_source_name(const char *path)
{
    static const char *const endings[] = { "c",   "h",   "cc",  "cpp", "cxx", "c++", "hh",  "hpp",  "hxx",
                                           "inc", "inl", "ipp", "tcc", "def", "s",   "asm", "rs",   "go",
                                           "zig", "d",   "f",   "f90", "adb", "ads", "m",   "mm",   "ml",
                                           "hs",  "nim", "pas", "pyx", "y",   "l",   "cu",  "swift" };
    const char *dot = strrchr(path, '.');

    for (size_t i = 0; dot && i < RT_COUNT(endings); i++)
        if (!strcasecmp(dot + 1, endings[i]))
            return true;
    return strstr(path, "/include/c++/");
}

static FILE *open_source(const char *name)
{
    RT_AUTO_FREE char *path = realpath(name, NULL);
    struct stat about;

    if (!path || !is_source_name(path) || stat(path, &about) || !S_ISREG(about.st_mode) ||
        about.st_size > LARGEST_SOURCE)
        return NULL;
    return fopen(path, "re");
}

static void close_source(struct source *source)
{
    if (source->file)
        fclose(source->file);
    free(source->text);
}

/* NULL if it is not to be had. Lines must be asked for in order. */
static const char *text_of(struct source *source, const char *path, uint32_t line)
{
    if (!source->path || strcmp(source->path, path) != 0) {
        close_source(source);
        *source = (struct source){ path, open_source(path) };
    }
    for (; source->line < line; source->line++)
        if (!source->file || getline(&source->text, &source->capacity, source->file) < 0)
            return NULL;

    char *text = source->text;
    if (!text)
        return NULL;
    text += rt_byte_order_mark_size(text, strlen(text));
    size_t length = strcspn(text, "\r\n");
    text[RT_MIN(length, LONGEST_TEXT)] = '\0';
    return text;
}

static int compare_places(const void *left, const void *right)
{
    const struct retread_profile_row *a = *(const struct retread_profile_row *const *)left;
    const struct retread_profile_row *b = *(const struct retread_profile_row *const *)right;
    return strcmp(a->file, b->file) ?: RT_ORDER(a->line, b->line) ?: RT_ORDER(a, b);
}

enum retread_status rt_report_write_lines(struct rt_report *report, struct retread_profile *profile,
                                          struct retread_error *error)
{
    const struct retread_profile_row *rows;
    size_t count, hot_count = 0, written = 0;
    uint64_t unplaced = 0;
    struct source source = { 0 };

    RT_TRY(retread_profile_rows(profile, &rows, &count, error));
    RT_AUTO_FREE const struct retread_profile_row **hot = calloc(MOST_LINES, sizeof *hot);
    if (!hot)
        return rt_fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        if (!*rows[i].file)
            unplaced += rows[i].self;
        else if (hot_count < MOST_LINES)
            hot[hot_count++] = &rows[i];
    }
    qsort(hot, hot_count, sizeof *hot, compare_places);

    fprintf(report->json, "\"unplaced\":%" PRIu64 ",\"lines\":[", unplaced);
    for (; written < hot_count; written++) {
        const struct retread_profile_row *row = hot[written];
        uint32_t function;
        if (!rt_report_function(report, row->name, row->linker_name, row->path, &function))
            break;
        bool quotes = report->options.flags & RETREAD_REPORT_SOURCE;
        errno = 0;
        const char *text = quotes ? text_of(&source, row->file, row->line) : NULL;
        if (!text && errno == ENOMEM)
            break;
        fputs(written ? ",{" : "{", report->json);
        rt_report_text(report, "file", row->file);
        if (quotes)
            rt_report_text(report, "text", text);
        fprintf(report->json, "\"line\":%" PRIu32 ",\"function\":%" PRIu32 ",\"self\":%" PRIu64 "}",
                row->line, function, row->self);
    }
    fputc(']', report->json);
    close_source(&source);
    return written == hot_count ? RETREAD_OK : rt_fail_memory(error);
}
