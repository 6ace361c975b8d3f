#include "views/replay/documents.h"

#include "flow/flow.h"
#include "image/binary.h"

static void write_attribute(struct rt_writer *out, const char *name, const char *untrusted)
{
    RT_AUTO_FREE char *text = rt_escaped(rt_write_text, untrusted);

    if (!rt_writer_require(out, text))
        return;
    rt_write_format(out, " %s=\"", name);
    for (const char *letter = text; *letter; letter++) {
        if (strchr("<>&\"", *letter))
            rt_write_format(out, "&#%d;", *letter);
        else
            rt_write_char(out, *letter);
    }
    rt_write_char(out, '"');
}

/* Its recorded path is the target of a link, with any name. The kernel maps it right after the program. */
static const struct rt_loaded_object *interpreter_of(const struct rt_object_list *list)
{
    const struct rt_loaded_object *next = NULL;

    if (!list->program->interpreter)
        return NULL;
    RT_EACH (object, &list->objects) {
        const char *path = retread_binary_path((*object)->binary);
        if (*object == list->program || rt_is_vdso(path))
            continue;
        if (!strcmp(basename(path), basename(list->program->interpreter)))
            return *object;
        next = next ?: *object;
    }
    return next;
}

void rt_write_auxiliary_vector(struct rt_writer *out, const struct rt_target *target)
{
    const struct rt_object_list *list = rt_target_memory(target).list;
    const struct rt_loaded_object *program = list->program;

    if (program) {
        const struct rt_loaded_object *interpreter = interpreter_of(list);
        const GElf_Ehdr *header = &program->elf->header;
        const uint64_t pairs[][2] = {
            { AT_PHDR, program->headers },
            { AT_PHENT, header->e_phentsize },
            { AT_PHNUM, header->e_phnum },
            { AT_ENTRY, program->bias + header->e_entry },
            { AT_BASE, interpreter ? interpreter->bias : 0 },
        };
        rt_write(out, pairs, sizeof pairs);
    }
    rt_write(out, (const uint64_t[2]){ AT_NULL }, 2 * sizeof(uint64_t));
}

void rt_write_library_list(struct rt_writer *out, const struct rt_target *target)
{
    const struct rt_object_list *list = rt_target_memory(target).list;

    rt_write_string(out, "<library-list-svr4 version=\"1.0\">");
    RT_EACH (listed, &list->objects) {
        const struct rt_loaded_object *object = *listed;
        if (object == list->program)
            continue;
        rt_write_string(out, "<library");
        write_attribute(out, "name", object->path);
        /* `lm` only has to tell the libraries apart. */
        rt_write_format(out, " lm=\"0x%lx\" l_addr=\"0x%lx\" l_ld=\"0x%lx\" lmid=\"0x0\"/>", object->low,
                        object->bias, object->dynamic);
    }
    rt_write_string(out, "</library-list-svr4>");
}

void rt_write_thread_list(struct rt_writer *out, const struct rt_target *target)
{
    rt_write_string(out, "<threads>");
    RT_EACH (thread, &target->execution.threads) {
        if (!rt_thread_is_alive(target, thread))
            continue;
        const char *name =
            retread_recording_thread_name(target->execution.flow->recording, thread->tid, thread->time);
        rt_write_format(out, "<thread id=\"%x\"", thread->id);
        if (name)
            write_attribute(out, "name", name);
        rt_write_string(out, "/>");
    }
    rt_write_string(out, "</threads>");
}

void rt_write_target_description(struct rt_writer *out, const struct rt_target *target)
{
    (void)target;
    rt_write_string(out, "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi></target>");
}
