/* A bundle's index, as JSON. Paths are any bytes, so they are percent-encoded. */
#include "base/error.h"
#include "recording/bundle/bundle.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>

static const char *const role_names[] = {
    [RT_MEMBER_RECORDS] = "records", [RT_MEMBER_CODE] = "code", [RT_MEMBER_DEBUG] = "debug"
};

static char *encode_path(const char *path)
{
    char *encoded = calloc(3 * strlen(path) + 1, 1), *end = encoded;
    for (const unsigned char *byte = (const void *)path; encoded && *byte; byte++)
        end += sprintf(end, *byte < ' ' || *byte > '~' || *byte == '%' ? "%%%02X" : "%c", *byte);
    return encoded;
}

static char *decode_path(struct rt_arena *arena, const char *text)
{
    char *path = rt_arena_alloc(arena, strlen(text) + 1);

    for (char *end = path; path && *text; end++) {
        bool is_escape = *text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2]);
        *end = (char)(is_escape ? strtol((char[]){ text[1], text[2], 0 }, NULL, 16) : *text);
        text += is_escape ? 3 : 1;
    }
    return path;
}

static json_t *format_member(const struct rt_member *member)
{
    RT_AUTO_FREE char *path = encode_path(member->path);
    return json_pack("{s:s, s:s, s:s, s:I, s:I, s:I}", "role", role_names[member->role], "path", path,
                     "build_id", member->build_id.hex, "offset", (json_int_t)member->offset, "size",
                     (json_int_t)member->size, "crc32", (json_int_t)member->checksum);
}

char *rt_bundle_format_index(const struct rt_members *members)
{
    json_auto_t *index = json_pack("{s:i, s:[]}", "version", RT_BUNDLE_VERSION, "members");

    RT_EACH (member, &members->all)
        if (json_array_append_new(json_object_get(index, "members"), format_member(member)))
            return NULL;
    return json_dumps(index, JSON_INDENT(1));
}

enum retread_status rt_bundle_refuse_index(const char *name, const char *cause, struct retread_error *error)
{
    return rt_fail_at(error, RETREAD_ERR_FORMAT, 0,
                      "%s: the index at the start of the bundle is damaged (%s); copy or pack it again", name,
                      cause);
}

static enum retread_status parse_member(json_t *entry, const char *name, struct rt_arena *arena,
                                        struct rt_members *members, struct retread_error *error)
{
    const char *role, *path, *build_id;
    json_int_t offset, size, checksum;
    json_error_t problem;
    struct rt_member member = { 0 };

    if (json_unpack_ex(entry, &problem, 0, "{s:s, s:s, s:s, s:I, s:I, s:I}", "role", &role, "path", &path,
                       "build_id", &build_id, "offset", &offset, "size", &size, "crc32", &checksum))
        return rt_bundle_refuse_index(name, problem.text, error);
    while (member.role < RT_COUNT(role_names) && strcmp(role, role_names[member.role]) != 0)
        member.role++;
    if (member.role == RT_COUNT(role_names) || (uint64_t)(offset | size) >> RT_PLACE_OFFSET_BITS ||
        strlen(build_id) >= sizeof member.build_id.hex)
        return rt_bundle_refuse_index(name, "a member's role, place or build id is impossible", error);

    memcpy(member.build_id.hex, build_id, strlen(build_id));
    member.path = decode_path(arena, path);
    member.offset = offset;
    member.size = size;
    member.checksum = (uint32_t)checksum;
    return member.path && RT_PUSH(&members->all, member) ? RETREAD_OK : rt_fail_memory(error);
}

/* A parsed `{}` takes a hundred times its size, so values are limited. A member counts as 10 of them. */
static bool is_too_intricate(const char *text, size_t size)
{
    enum { CONTAINER_WEIGHT = 4, MOST_WEIGHT = 1 << 22 };
    size_t weight = 0;

    for (size_t i = 0; i < size; i++)
        weight += text[i] == '{' || text[i] == '[' ? CONTAINER_WEIGHT : text[i] == ',';
    return weight > MOST_WEIGHT;
}

enum retread_status rt_bundle_parse_index(const char *text, size_t size, const char *name,
                                          struct rt_arena *arena, struct rt_members *members,
                                          struct retread_error *error)
{
    if (is_too_intricate(text, size))
        return rt_bundle_refuse_index(name, "it holds more values than 400,000 members have", error);

    json_error_t problem;
    json_auto_t *index = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
    json_int_t version;

    if (!index || json_unpack_ex(index, &problem, 0, "{s:I}", "version", &version))
        return rt_bundle_refuse_index(name, problem.text, error);
    if (version != RT_BUNDLE_VERSION)
        return rt_fail(
            error, RETREAD_ERR_UNSUPPORTED,
            "%s: this bundle is of version %lld, and this retread reads version %d; upgrade retread", name,
            version, RT_BUNDLE_VERSION);

    json_t *entries = json_object_get(index, "members");
    for (size_t i = 0; i < json_array_size(entries); i++)
        RT_TRY(parse_member(json_array_get(entries, i), name, arena, members, error));
    return RETREAD_OK;
}
