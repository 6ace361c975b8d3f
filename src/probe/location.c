#include "probe/location.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>

/* As snprintf. */
static int print(const struct retread_probe *probe, char *text, size_t capacity)
{
    const char *file = probe->file ?: "", *signal_name;
    uint64_t number = probe->number;

    switch (probe->kind) {
    case RETREAD_PROBE_KERNEL_SYMBOL: return snprintf(text, capacity, "%s+0x%" PRIx64, probe->symbol, number);
    case RETREAD_PROBE_USER_SYMBOL:
        return number ? snprintf(text, capacity, "%s:%s+0x%" PRIx64, file, probe->symbol, number)
                      : snprintf(text, capacity, "%s:%s", file, probe->symbol);
    case RETREAD_PROBE_USER_ADDRESS: return snprintf(text, capacity, "%s:0x%" PRIx64, file, number);
    case RETREAD_PROBE_SIGNAL:
        signal_name = sigabbrev_np((int)number);
        return signal_name ? snprintf(text, capacity, "signal:%s", signal_name)
                           : snprintf(text, capacity, "signal:%" PRIu64, number);
    default: return snprintf(text, capacity, "0x%" PRIx64, number);
    }
}

static size_t stored_size(const char *text)
{
    return text ? strlen(text) + 1 : 0;
}

static const char *store(char **next, const char *text)
{
    const char *stored = *next;
    if (!text)
        return NULL;
    *next = stpcpy(*next, text) + 1;
    return stored;
}

enum retread_status rt_probe_create(const struct retread_probe *model, struct retread_probe **probe,
                                    struct retread_error *error)
{
    size_t names_size = stored_size(model->file) + stored_size(model->symbol);
    if (model->kind == RETREAD_PROBE_KERNEL_SYMBOL && names_size > RETREAD_PROBE_LONGEST_KERNEL_NAME + 1)
        return rt_fail(
            error, RETREAD_ERR_LIMIT,
            "the kernel symbol '%.32s...' has %zu characters, and the limit is %d: give its address",
            model->symbol, names_size - 1, RETREAD_PROBE_LONGEST_KERNEL_NAME);
    if (names_size > RT_LONGEST_LOCATION)
        return rt_fail(error, RETREAD_ERR_LIMIT, "a location has at most %d characters: give FILE:ADDRESS",
                       RT_LONGEST_LOCATION);

    size_t text_size = (size_t)print(model, NULL, 0) + 1;
    struct retread_probe *made = malloc(sizeof *made + names_size + text_size);
    if (!made)
        return rt_fail_memory(error);
    char *next = (char *)(made + 1);
    *made = *model;
    made->file = store(&next, model->file);
    made->symbol = store(&next, model->symbol);
    made->text = next;
    print(model, next, text_size);
    *probe = made;
    return RETREAD_OK;
}

enum retread_status retread_probe_create_symbol(const char *name, uint64_t offset,
                                                struct retread_probe **probe, struct retread_error *error)
{
    RT_REQUIRE(name && probe, error);
    return rt_probe_create(&(struct retread_probe){ RETREAD_PROBE_KERNEL_SYMBOL, NULL, name, offset }, probe,
                           error);
}

enum retread_status retread_probe_create_address(uint64_t address, struct retread_probe **probe,
                                                 struct retread_error *error)
{
    RT_REQUIRE(probe, error);
    return rt_probe_create(&(struct retread_probe){ RETREAD_PROBE_KERNEL_ADDRESS, .number = address }, probe,
                           error);
}

enum retread_status retread_probe_create_user(const char *file, const char *name, uint64_t offset,
                                              struct retread_probe **probe, struct retread_error *error)
{
    RT_REQUIRE(name && *name && (!file || *file) && probe, error);
    return rt_probe_create(&(struct retread_probe){ RETREAD_PROBE_USER_SYMBOL, file, name, offset }, probe,
                           error);
}

enum retread_status retread_probe_copy(const struct retread_probe *probe, struct retread_probe **copy,
                                       struct retread_error *error)
{
    RT_REQUIRE(probe && copy, error);
    return rt_probe_create(probe, copy, error);
}

void retread_probe_destroy(struct retread_probe *probe)
{
    free(probe);
}

enum retread_probe_kind retread_probe_kind(const struct retread_probe *probe)
{
    return probe ? probe->kind : RETREAD_PROBE_NONE;
}

const char *retread_probe_file(const struct retread_probe *probe)
{
    return probe ? probe->file : NULL;
}

const char *retread_probe_symbol(const struct retread_probe *probe)
{
    return probe ? probe->symbol : NULL;
}

uint64_t retread_probe_offset(const struct retread_probe *probe)
{
    return probe && probe->symbol ? probe->number : 0;
}

uint64_t retread_probe_address(const struct retread_probe *probe)
{
    return probe && !probe->symbol && probe->kind != RETREAD_PROBE_SIGNAL ? probe->number : 0;
}

int retread_probe_signal(const struct retread_probe *probe)
{
    return probe && probe->kind == RETREAD_PROBE_SIGNAL ? (int)probe->number : 0;
}

const char *retread_probe_text(const struct retread_probe *probe)
{
    return probe ? probe->text : NULL;
}

static bool same_text(const char *text, const char *other)
{
    return text && other ? strcmp(text, other) == 0 : text == other;
}

bool retread_probe_equal(const struct retread_probe *probe, const struct retread_probe *other)
{
    return probe && other && probe->kind == other->kind && probe->number == other->number &&
           same_text(probe->symbol, other->symbol) && same_text(probe->file, other->file);
}
