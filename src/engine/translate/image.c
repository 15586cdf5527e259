/*
 * A unit is written to the end of the file, under a lock, and only then put in the index. So a writer that is
 * killed leaves at most some unused bytes, and readers need no lock.
 */
#include "engine/translate/image.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPEN_ATTEMPTS = 4 };

struct image {
    char *path;
    struct elf_module *module;
    uint32_t mode;
    struct image_header expected;
    int fd;
    uint64_t inode;
    uint8_t *file;
    _Atomic uint64_t size;
    pthread_mutex_t lock; /* flock does not tell threads apart */
};

static uint64_t round_up(uint64_t value, uint64_t step) {
    return (value + step - 1) / step * step;
}

/* Below a movable module, where the runtime leaves room; above a fixed one, which has none below it. */
static struct image_header plan_header(const struct elf_module *module, uint32_t mode, uint64_t gap) {
    struct address_range span = elf_module_span(module), code = elf_module_code(module);
    struct image_header header = {.magic = "memtick",
                                  .layout = {.code_start = code.start, .code_end = code.end}};
    uint64_t capacity = image_capacity(code.end - code.start, span.end - span.start + gap);
    capacity *= mode & MODE_DEFINEDNESS ? IMAGE_ARENAS : 1;
    uint64_t arena = image_arena_size(capacity), distance = gap + (mode & MODE_QUIET ? arena : 0);
    header.layout.capacity = capacity;
    header.layout.address = (int64_t)(elf_module_is_fixed(module) ? span.end + distance + arena - capacity
                                                                  : span.start - distance - capacity);
    header.least_size =
        round_up(image_bucket_offset(&header.layout, code.end) + sizeof(uint32_t), UNIT_ALIGNMENT);
    return header;
}

static bool write_failed(const struct image *image, int cause, struct error *error) {
    return fail(error, "cannot write %s: %s", image->path, strerror(cause));
}

/* If another run gets there first, its file is as good. */
static bool create_file(const struct image *image, struct error *error) {
    char *temporary = format_text("%s.XXXXXX", image->path);
    int fd = mkostemp(temporary, O_CLOEXEC);
    /* The index is written through a mapping, where a full disk would be a fault. */
    int cause = fd < 0 ? errno : posix_fallocate(fd, 0, (off_t)image->expected.least_size);
    if (!cause &&
        (pwrite(fd, &image->expected, sizeof image->expected, 0) < 0 ||
         (link(temporary, image->path) != 0 && errno != EEXIST && rename(temporary, image->path) != 0)))
        cause = errno;
    if (fd >= 0) {
        unlink(temporary);
        close(fd);
    }
    free(temporary);
    return !cause || write_failed(image, cause, error);
}

static bool is_whole(struct image *image) {
    struct image_header header;
    struct stat status;
    /* In this order, since a writer grows the file before it says so. */
    if (pread(image->fd, &header, sizeof header, 0) != sizeof header || fstat(image->fd, &status) != 0)
        return false;
    image->size = (uint64_t)status.st_size;
    image->inode = status.st_ino;
    return memcmp(&header, &image->expected, offsetof(struct image_header, least_size)) == 0 &&
           image->size >= header.least_size && image->size >= image->expected.least_size &&
           image->size <= header.layout.capacity;
}

static bool open_file(struct image *image, struct error *error) {
    for (int attempt = 0; attempt < OPEN_ATTEMPTS; attempt++) {
        image->fd = open(image->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
        if (image->fd >= 0 && is_whole(image))
            return true;
        if (image->fd >= 0 || errno == EACCES || errno == ELOOP)
            unlink(image->path);
        if (image->fd >= 0)
            close(image->fd);
        image->fd = -1;
        if (!create_file(image, error))
            return false;
    }
    return fail(error, "cannot open %s; remove it", image->path);
}

static bool map_file(struct image *image, struct error *error) {
    void *file =
        mmap(NULL, image->expected.layout.capacity, PROT_READ | PROT_WRITE, MAP_SHARED, image->fd, 0);
    if (file == MAP_FAILED)
        return fail(error, "cannot map %s: %s", image->path, strerror(errno));
    image->file = file;
    return true;
}

struct image *image_open(const char *path, struct elf_module *module, uint32_t mode, uint64_t gap,
                         struct error *error) {
    struct image *image = allocate(1, sizeof *image);
    *image = (struct image){.path = format_text("%s", path),
                            .module = module,
                            .mode = mode,
                            .expected = plan_header(module, mode, gap),
                            .fd = -1,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    if (image->expected.layout.capacity < image->expected.least_size)
        fail(error, "the module spans too much address space for an image");
    else if (open_file(image, error) && map_file(image, error))
        return image;
    image_close(image);
    return NULL;
}

void image_close(struct image *image) {
    if (image->file)
        munmap(image->file, image->expected.layout.capacity);
    if (image->fd >= 0)
        close(image->fd);
    free(image->path);
    free(image);
}

void image_drop_pages(struct image *image) {
    madvise(image->file, image->size, MADV_DONTNEED);
}

const char *image_path(const struct image *image) {
    return image->path;
}

const struct image_layout *image_layout(const struct image *image) {
    return &image->expected.layout;
}

uint64_t image_inode(const struct image *image) {
    return image->inode;
}

const uint8_t *image_bytes(const struct image *image) {
    return image->file;
}

uint64_t image_size(const struct image *image) {
    return image->size;
}

bool image_is_in_place(const struct image *image) {
    struct stat status;
    return stat(image->path, &status) == 0 && status.st_ino == image->inode;
}

static const struct unit_entry *find(const struct image *image, uint64_t pc, bool is_stepwise) {
    return image_find(image->file, image->size, image_layout(image), pc, is_stepwise);
}

bool image_has_entry(const struct image *image, uint64_t pc) {
    return find(image, pc, false);
}

const struct unit_header *image_unit(const struct image *image, uint64_t offset) {
    const struct unit_header *unit = (const struct unit_header *)(image->file + offset);
    bool fits = offset % UNIT_ALIGNMENT == 0 && offset + sizeof *unit <= image->size &&
                offset + unit->descriptor + unit->descriptor_size <= image->size;
    return fits ? unit : NULL;
}

static void refresh_size(struct image *image) {
    off_t end = lseek(image->fd, 0, SEEK_END);
    if (end > 0 && (uint64_t)end <= image->expected.layout.capacity)
        image->size = (uint64_t)end;
}

static uint32_t *bucket_of(const struct image *image, const struct unit_entry *entry) {
    const struct image_layout *layout = image_layout(image);
    return (uint32_t *)(image->file + image_bucket_offset(layout, layout->code_start + (uint64_t)entry->pc));
}

/* Entries come by address, so those that share a bucket are neighbours. */
static void seal(const struct image *image, struct translation *translation, uint64_t offset) {
    const struct image_layout *layout = image_layout(image);
    struct unit_header *unit = translation->unit;
    struct unit_entry *entries = (struct unit_entry *)((uint8_t *)unit + unit->entries);
    translation_place(translation, (int64_t)layout->code_start - layout->address - (int64_t)offset,
                      -(int32_t)((layout->capacity - offset) / IMAGE_DATA_RATIO + offset));
    for (uint32_t i = 0; i < unit->entry_count; i++) {
        bool follows = i && bucket_of(image, &entries[i - 1]) == bucket_of(image, &entries[i]);
        entries[i].next = follows ? (uint32_t)offset + entries[i - 1].offset : *bucket_of(image, &entries[i]);
    }
    unit->checksum = unit_checksum(unit);
}

static bool write_all(int fd, const void *bytes, size_t size, uint64_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(fd, (const uint8_t *)bytes + done, size - done, (off_t)(offset + done));
        if (written <= 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

static bool append(struct image *image, struct translation *translation, struct error *error) {
    const struct unit_header *unit = translation->unit;
    uint64_t offset = round_up(image->size, UNIT_ALIGNMENT);
    if (offset + unit->size > image->expected.layout.capacity) {
        if (image_is_in_place(image))
            unlink(image->path); /* the next run starts a fresh one */
        return fail(error, "%s is full", image->path);
    }
    seal(image, translation, offset);
    if (!write_all(image->fd, unit, unit->size, offset))
        return write_failed(image, errno, error);
    image->size = ((struct image_header *)image->file)->least_size = offset + unit->size;
    const struct unit_entry *entries = unit_part(unit, unit->entries);
    for (uint32_t i = 0; i < unit->entry_count; i++)
        __atomic_store_n(bucket_of(image, &entries[i]), (uint32_t)offset + entries[i].offset,
                         __ATOMIC_RELEASE);
    return true;
}

static bool find_usable(const struct image *image, uint64_t pc, bool is_stepwise,
                        struct image_result *result) {
    const struct unit_entry *entry = find(image, pc, is_stepwise);
    if (!entry || !unit_is_usable(unit_of_entry(entry)))
        return false;
    result->entry = entry;
    result->entry_offset = (uint64_t)((const uint8_t *)entry - image->file);
    return true;
}

static bool is_translated(void *image, uint64_t pc) {
    return image_has_entry(image, pc);
}

static bool describe_source(struct image *image, uint64_t pc, uint8_t stepwise, struct source *source) {
    *source = (struct source){.pc = pc,
                              .mode = image->mode | (stepwise ? MODE_STEPWISE : 0U),
                              .stepwise = stepwise,
                              .module = image->module,
                              .is_translated = is_translated,
                              .context = image};
    if (pc < image_layout(image)->code_start || pc >= image_layout(image)->code_end)
        return false;
    source->whole_function = elf_module_function(image->module, pc, &source->range) && !stepwise &&
                             (pc == source->range.start || !image_has_entry(image, source->range.start));
    source->bytes = elf_module_bytes(image->module, source->range.start, &source->available);
    return source->bytes && pc >= source->range.start && pc < source->range.end &&
           source->range.end - source->range.start <= source->available;
}

static bool store_unless_present(struct image *image, uint64_t pc, struct translation *translation,
                                 struct image_result *result, struct error *error) {
    pthread_mutex_lock(&image->lock);
    flock(image->fd, LOCK_EX);
    refresh_size(image);
    bool is_stepwise = translation->unit->mode & MODE_STEPWISE;
    bool stored = find_usable(image, pc, is_stepwise, result) ||
                  (append(image, translation, error) && (find_usable(image, pc, is_stepwise, result) ||
                                                         fail(error, "%s is damaged", image->path)));
    flock(image->fd, LOCK_UN);
    pthread_mutex_unlock(&image->lock);
    return stored;
}

bool image_provide(struct image *image, uint64_t pc, uint8_t stepwise, struct image_result *result,
                   struct error *error) {
    *result = (struct image_result){.status = TRANSLATED};
    pthread_mutex_lock(&image->lock);
    refresh_size(image);
    pthread_mutex_unlock(&image->lock);
    if (find_usable(image, pc, stepwise, result))
        return true;
    struct source source;
    struct translation translation;
    if (!describe_source(image, pc, stepwise, &source))
        return fail(error, "code runs at %#lx, outside the file's executable segments", pc);
    result->status = translate(&source, &translation);
    if (result->status != TRANSLATED)
        return true;
    result->blocks_translated = translation.blocks;
    bool stored = store_unless_present(image, pc, &translation, result, error);
    translation_free(&translation);
    return stored;
}
