#include "record/software/files.h"

#include "base/text.h"
#include "image/finder.h"
#include "record/software/hooks.h"

#include <dirent.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

enum { LARGEST_STORED_FILE = 1 << 30 };

/* A file that is open, or else has the descriptor -1. */
struct opened {
    int fd;
    struct stat status;
};

/* Opens only a regular file, since opening a device can have effects. */
__attribute__((format(printf, 1, 2))) static struct opened open_file(const char *format, ...)
{
    struct opened file = { .fd = -1 };
    char path[PATH_MAX + 64];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (!stat(path, &file.status) && S_ISREG(file.status.st_mode))
        file.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return file;
}

static void close_file(struct opened *file)
{
    rt_close_at(&file->fd);
    file->fd = -1;
}

#define AUTO_CLOSE_FILE __attribute__((cleanup(close_file)))

/* Some file systems give another device in /proc/PID/maps than to stat(), so only the inode is compared. */
static struct opened if_mapped(struct opened file, const struct rt_maps_entry *entry)
{
    if (file.fd >= 0 && file.status.st_ino != entry->inode)
        close_file(&file);
    return file;
}

static struct opened open_among_descriptors(int32_t tid, const struct rt_maps_entry *entry)
{
    struct opened file = { .fd = -1 };
    char folder[32];

    snprintf(folder, sizeof folder, "/proc/%d/fd", tid);
    DIR *listing = opendir(folder);
    for (const struct dirent *name; listing && file.fd < 0 && (name = readdir(listing));) {
        struct stat status;
        if (!fstatat(dirfd(listing), name->d_name, &status, 0) && status.st_ino == entry->inode &&
            status.st_dev == entry->device)
            file = open_file("%s/%s", folder, name->d_name);
    }
    if (listing)
        closedir(listing);
    return file;
}

/* The first way always leads to the right file, but needs privilege. */
static struct opened open_through_process(int32_t tid, const struct rt_maps_entry *entry)
{
    struct opened file = open_file("/proc/%d/map_files/%lx-%lx", tid, entry->start, entry->end);

    if (file.fd < 0)
        file = if_mapped(open_file("/proc/%d/root%s", tid, entry->path), entry);
    if (file.fd < 0)
        file = if_mapped(open_file("/proc/%d/exe", tid), entry);
    return file.fd < 0 ? open_among_descriptors(tid, entry) : file;
}

static bool shares_our_mounts(int32_t tid)
{
    struct stat ours, theirs;
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/ns/mnt", tid);
    return stat("/proc/self/ns/mnt", &ours) || stat(path, &theirs) || ours.st_ino == theirs.st_ino;
}

static bool is_elf(int fd)
{
    char magic[SELFMAG];
    return fd >= 0 && pread(fd, magic, sizeof magic, 0) == sizeof magic &&
           !memcmp(magic, ELFMAG, sizeof magic);
}

static void read_build_id(int fd, struct rt_written_mapping *name)
{
    Elf *elf = !is_elf(fd) || elf_version(EV_CURRENT) == EV_NONE ? NULL : elf_begin(fd, ELF_C_READ, NULL);
    const void *id;
    ssize_t size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;

    if (size > 0) {
        name->build_id_size = RT_MIN(size, RT_WRITER_BUILD_ID);
        memcpy(name->build_id, id, name->build_id_size);
    }
    elf_end(elf);
}

/* A file that is no ELF file holds generated code, and stays the same file while that changes. */
static uint64_t identity_of(const struct rt_maps_entry *entry, const struct opened *file)
{
    uint64_t fields[6] = { entry->device, entry->inode, rt_hash_bytes(entry->path, strlen(entry->path)) };

    if (!entry->shared && is_elf(file->fd)) {
        fields[3] = file->status.st_size;
        fields[4] = file->status.st_mtim.tv_sec;
        fields[5] = file->status.st_mtim.tv_nsec;
    }
    return rt_hash_bytes(fields, sizeof fields);
}

static void store(struct rt_software *software, struct rt_mapped_file *file, struct retread_section *section)
{
    uint64_t size = retread_section_size(section), done = 0;
    uint8_t bytes[RT_WRITER_LARGEST_PIECE];

    for (size_t count; done < size && size <= LARGEST_STORED_FILE; done += count) {
        if (retread_section_read(section, done, bytes, sizeof bytes, &count, NULL))
            break;
        rt_write_file_piece(&software->writer, &file->name, size, done, bytes, count);
    }
    file->has_code = done == size;
}

static void examine(struct rt_software *software, struct rt_mapped_file *file, int fd)
{
    struct retread_section_options options = { .size = sizeof options, .backing = RETREAD_SECTION_READ };
    struct retread_section *section = NULL;
    enum retread_status status = RETREAD_OK;

    file->is_examined = true;
    file->has_code = file->is_at_path && is_elf(fd);
    if (rt_is_vdso(file->path))
        status = rt_open_own_vdso(&section);
    else if (is_elf(fd) && (!file->is_at_path || software->hooks))
        status = retread_section_open_fd(fd, file->path, file->is_at_path ? NULL : &options, &section, NULL);
    if (!rt_has_memory(software, status != RETREAD_ERR_MEMORY) || status || !section)
        return;
    if (!file->is_at_path)
        store(software, file, section);
    rt_hooks_find(software, file, section);
    retread_section_release(section);
}

/* A copy at the same path is as good as the file itself. */
static bool has_same_build_id(const struct opened *copy, const struct rt_written_mapping *name)
{
    struct rt_written_mapping other = { 0 };

    read_build_id(copy->fd, &other);
    return name->build_id_size && other.build_id_size == name->build_id_size &&
           !memcmp(other.build_id, name->build_id, sizeof other.build_id);
}

static struct rt_mapped_file *create_file(const char *path, uint64_t identity, const struct opened *at_path,
                                          const struct opened *real)
{
    struct rt_mapped_file *file = calloc(1, sizeof *file + strlen(path) + 1);

    if (!file)
        return NULL;
    file->name.path = strcpy(file->path, path);
    read_build_id(real->fd, &file->name);
    file->is_at_path = real == at_path || has_same_build_id(at_path, &file->name);

    /* An id of our own keeps a reader from taking another file of that name for this one. */
    if (!file->is_at_path && !file->name.build_id_size && !rt_is_vdso(path) &&
        (is_elf(real->fd) || !rt_is_anonymous(path))) {
        memcpy(mempcpy(file->name.build_id, "retread\0", 8), &identity, sizeof identity);
        file->name.build_id_size = RT_WRITER_BUILD_ID;
    }
    return file;
}

const struct rt_mapped_file *rt_mapped_file_of(struct rt_software *software, int32_t tid,
                                               const struct rt_maps_entry *entry, bool will_run)
{
    AUTO_CLOSE_FILE struct opened at_path = { .fd = -1 }, elsewhere = { .fd = -1 };
    bool has_path = *entry->path == '/';

    if (!has_path && !rt_is_vdso(entry->path))
        return NULL;
    if (has_path)
        at_path = open_file("%s", entry->path);
    bool is_same =
        at_path.fd >= 0 && at_path.status.st_ino == entry->inode && at_path.status.st_dev == entry->device;
    if (!is_same && at_path.fd >= 0)
        is_same = shares_our_mounts(tid);
    if (!is_same && has_path)
        elsewhere = open_through_process(tid, entry);
    const struct opened *real = is_same ? &at_path : &elsewhere;
    if (rt_is_anonymous(entry->path) && !is_elf(real->fd))
        return NULL;

    uint64_t identity = identity_of(entry, real), *known = rt_map_insert(&software->files, identity);
    if (known && !*known)
        *known = (uintptr_t)create_file(entry->path, identity, &at_path, real);
    struct rt_mapped_file *file = known ? (struct rt_mapped_file *)*known : NULL;
    if (rt_has_memory(software, file) && will_run && !file->is_examined)
        examine(software, file, real->fd);
    return file;
}

void rt_mapped_files_release(struct rt_software *software)
{
    size_t cursor = 0;

    for (const struct rt_map_entry *entry; (entry = rt_map_next(&software->files, &cursor));) {
        struct rt_mapped_file *file = (struct rt_mapped_file *)entry->value;
        if (file)
            RT_RELEASE(&file->hooks);
        free(file);
    }
    rt_map_release(&software->files);
}
