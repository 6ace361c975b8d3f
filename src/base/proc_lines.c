#include "base/proc_lines.h"

#include "base/text.h"

#include <stdlib.h>
#include <sys/sysmacros.h>

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t' || letter == '\r';
}

struct rt_slice rt_slice_trim(struct rt_slice text)
{
    while (text.start < text.end && is_blank(*text.start))
        text.start++;
    while (text.start < text.end && is_blank(text.end[-1]))
        text.end--;
    return text;
}

static void skip_blanks(struct rt_slice *line)
{
    while (line->start < line->end && is_blank(*line->start))
        line->start++;
}

/* The word also ends at `separator`, which stays in the line. */
static struct rt_slice take_word_until(struct rt_slice *line, char separator)
{
    struct rt_slice word = { line->start, line->start };

    while (word.end < line->end && !is_blank(*word.end) && *word.end != separator)
        word.end++;
    line->start = word.end;
    skip_blanks(line);
    return word;
}

struct rt_slice rt_take_word(struct rt_slice *line)
{
    return take_word_until(line, ' ');
}

static bool parse_hex(struct rt_slice word, uint64_t *value)
{
    if (word.end - word.start > 2 && word.start[0] == '0' && (word.start[1] | ' ') == 'x')
        word.start += 2;
    *value = 0;
    for (const char *digit = word.start; digit < word.end; digit++) {
        if (!isxdigit((unsigned char)*digit) || *value >> 60)
            return false;
        *value = *value << 4 | (*digit <= '9' ? *digit - '0' : (*digit | ' ') - 'a' + 10);
    }
    return !rt_slice_is_empty(word);
}

bool rt_take_hex(struct rt_slice *line, uint64_t *value)
{
    return parse_hex(rt_take_word(line), value);
}

static bool take_hex_pair(struct rt_slice *line, char separator, uint64_t *first, uint64_t *second)
{
    if (!parse_hex(take_word_until(line, separator), first) || rt_slice_is_empty(*line) ||
        *line->start != separator)
        return false;
    line->start++;
    skip_blanks(line);
    return rt_take_hex(line, second);
}

bool rt_parse_kallsyms_line(struct rt_slice line, struct rt_kallsyms_entry *entry)
{
    line = rt_slice_trim(line);
    if (!rt_take_hex(&line, &entry->address))
        return false;
    struct rt_slice type = rt_take_word(&line);
    entry->name = rt_take_word(&line);
    entry->module = rt_take_word(&line);
    if (rt_slice_is_empty(entry->name) || type.end - type.start != 1)
        return false;
    entry->is_code = (*type.start | ' ') == 't' || (*type.start | ' ') == 'w';
    entry->is_local = *type.start == 't';
    return true;
}

static bool take_permissions(struct rt_slice *line, struct rt_maps_entry *entry)
{
    struct rt_slice word = rt_take_word(line);

    if (word.end - word.start != 4 || strspn(word.start, "rwxpsRWXPS-") != 4)
        return false;
    entry->readable = (word.start[0] | ' ') == 'r';
    entry->writable = (word.start[1] | ' ') == 'w';
    entry->executable = (word.start[2] | ' ') == 'x';
    entry->shared = (word.start[3] | ' ') == 's';
    return true;
}

/* The kernel writes a newline in a name as \012. */
static const char *unescape(char *path)
{
    static const char newline[] = "\\012";
    char *end = path;

    for (const char *next = path; *next && *next != '\n'; end++) {
        bool is_escape = *next == '\\' && rt_starts_with(next, newline);

        *end = (char)(is_escape ? '\n' : *next);
        next += is_escape ? strlen(newline) : 1;
    }
    *end = '\0';
    return path;
}

bool rt_parse_maps_line(char *line, struct rt_maps_entry *entry)
{
    struct rt_slice rest = { line, line + strcspn(line, "\n") };
    uint64_t major, minor;
    char *after_inode;

    skip_blanks(&rest);
    if (!take_hex_pair(&rest, '-', &entry->start, &entry->end) || !take_permissions(&rest, entry) ||
        !rt_take_hex(&rest, &entry->offset) || !take_hex_pair(&rest, ':', &major, &minor))
        return false;
    struct rt_slice inode = rt_take_word(&rest);
    entry->device = makedev(major, minor);
    entry->inode = strtoull(inode.start, &after_inode, 10);
    bool has_inode = isdigit((unsigned char)*inode.start) && after_inode == inode.end;
    entry->path = has_inode ? unescape(line + (rest.start - line)) : NULL;
    return has_inode;
}
