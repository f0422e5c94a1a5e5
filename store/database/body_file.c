#include "store/database/body_file.h"
#include "store/database/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 4096,         /* No two parts share a block, so a torn write harms no other. */
    WRITE_BACK_BYTES = 1 << 20, /* The disk starts on these while we write the next. */
    CUT_STEP_BYTES = 32 << 20,
    MOVE_STEP_BYTES = 2 << 20,
};

struct BodyFile {
    int fd;
    FreeSpace space;
    GArray *written, *released; /* Extents, in this transaction. */
    GArray *retired;            /* Released for good, but perhaps still seen by a pinned reader. */
    uint64_t length;            /* Of the file, as we have left it. */
    uint64_t unstarted;         /* Bytes written since write-back was last started. */
};

static Extent in_blocks(Extent extent)
{
    return (Extent){extent.place, (extent.size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES};
}

static BodyFile *body_file_new(int fd)
{
    BodyFile *file = g_new(BodyFile, 1);
    *file = (BodyFile){.fd = fd,
                       .written = g_array_new(FALSE, FALSE, sizeof(Extent)),
                       .released = g_array_new(FALSE, FALSE, sizeof(Extent)),
                       .retired = g_array_new(FALSE, FALSE, sizeof(Extent))};
    free_space_init(&file->space, 0);
    return file;
}

void body_file_close(BodyFile *file)
{
    close(file->fd);
    free_space_clear(&file->space);
    g_array_unref(file->written);
    g_array_unref(file->released);
    g_array_unref(file->retired);
    g_free(file);
}

bool body_file_open_reader(Database *database, const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    database->bodies = fd < 0 ? NULL : body_file_new(fd);
    return fd >= 0 || errno == ENOENT || files_fail(error, "open", path);
}

/* Whatever lies between the last extent and `place` is free. */
static void retire_up_to(BodyFile *file, uint64_t place)
{
    if (place > file->space.end)
        g_array_append_vals(file->retired, &(Extent){file->space.end, place - file->space.end}, 1);
    file->space.end = MAX(file->space.end, place);
}

static bool load_extent(void *context, Values row, GError **error)
{
    Database *database = context;
    Extent extent = in_blocks((Extent){(uint64_t)row.at[0].number, (uint64_t)row.at[1].number});
    if (extent.place < database->bodies->space.end || extent.place % BLOCK_BYTES != 0 ||
        row.at[0].number < 0 || row.at[1].number <= 0 || extent.size > UINT32_MAX)
        return database_damaged(database, error, "two bodies claim the same place");
    retire_up_to(database->bodies, extent.place);
    database->bodies->space.end += extent.size;
    return true;
}

bool body_file_open_writer(Database *database, const char *path, bool has_extents, GError **error)
{
    int64_t in_use = false;
    if (has_extents && !database_numbers(database, "SELECT EXISTS (SELECT 1 FROM extents)",
                                         NO_VALUES, &in_use, error))
        return false;
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | (in_use ? 0 : O_CREAT), 0600);
    if (fd < 0)
        return errno == ENOENT ? database_damaged(database, error, "%s is missing", path)
                               : files_fail(error, "open", path);
    database->bodies = body_file_new(fd);
    /* Also when it exists: whoever made it may have died before its name was safe. */
    if (!files_give_to_folder_owner(path, error) || !files_sync_parent(path, error) ||
        (in_use && !database_query(database, "SELECT place, size FROM extents ORDER BY place",
                                   NO_VALUES, load_extent, database, error)))
        return false;
    database->bodies->length = files_size(path);
    retire_up_to(database->bodies, in_blocks((Extent){.size = database->bodies->length}).size);
    return files_watch(&database->files, path, error);
}

void body_file_pin(BodyFile *file)
{
    while (flock(file->fd, LOCK_SH) != 0 && errno == EINTR)
        continue;
}

GBytes *body_file_read(BodyFile *file, Extent extent)
{
    errno = 0;
    if (extent.size > INT32_MAX || extent.place > INT64_MAX - INT32_MAX)
        return NULL;
    g_autofree uint8_t *bytes = g_try_malloc(extent.size);
    ssize_t got = bytes ? 1 : 0;
    size_t done = 0;
    /* A read that fails part-way comes back short, and only the next one says why. */
    for (; got > 0 && done < extent.size; done += (size_t)MAX(got, 0))
        if ((got = pread(file->fd, bytes + done, extent.size - done,
                         (off_t)(extent.place + done))) == 0)
            errno = 0;
    if (bytes == NULL || done < extent.size)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&bytes), extent.size);
}

/* A reader that pins the file later cannot see what was deleted before. */
static void free_retired(BodyFile *file)
{
    if (file->retired->len == 0 || flock(file->fd, LOCK_EX | LOCK_NB) != 0)
        return;
    flock(file->fd, LOCK_UN);
    for (guint i = 0; i < file->retired->len; i++)
        free_space_give(&file->space, g_array_index(file->retired, Extent, i));
    g_array_set_size(file->retired, 0);
}

static bool fail_write(Database *database, GError **error)
{
    if ((database->found_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return database_fail(database, FAULT_PASSING, error, "the disk is full");
    return database_fail(database, FAULT_FATAL, error, "a write to disk failed: %s",
                         g_strerror(errno));
}

/* Pads to the end of the block, or the kernel would first read what it is about to overwrite. */
static bool write_extent(Database *database, Extent extent, const Bytes *pieces, size_t count,
                         GError **error)
{
    static const uint8_t ZEROS[BLOCK_BYTES];
    BodyFile *file = database->bodies;
    struct iovec vectors[IOV_MAX], *next = vectors;
    uint64_t padding = extent.size;
    g_assert(count < IOV_MAX);
    for (size_t i = 0; i < count; i++) {
        vectors[i] = (struct iovec){(void *)pieces[i].data, pieces[i].size};
        padding -= pieces[i].size;
    }
    vectors[count++] = (struct iovec){(void *)ZEROS, padding};

    g_array_append_val(file->written, extent);
    for (Extent left = extent; left.size > 0;) {
        ssize_t done = pwritev(file->fd, next, (int)(vectors + count - next), (off_t)left.place);
        if (done < 0)
            return fail_write(database, error);
        left = (Extent){left.place + (uint64_t)done, left.size - (uint64_t)done};
        for (; left.size > 0 && (size_t)done >= next->iov_len; next++)
            done -= (ssize_t)next->iov_len;
        *next = (struct iovec){(uint8_t *)next->iov_base + done, next->iov_len - (size_t)done};
    }
    file->length = MAX(file->length, extent.place + extent.size);
    if ((file->unstarted += extent.size) >= WRITE_BACK_BYTES) {
        sync_file_range(file->fd, 0, 0, SYNC_FILE_RANGE_WRITE); /* The sync reports failures. */
        file->unstarted = 0;
    }
    return true;
}

bool body_file_write(Database *database, const Bytes *pieces, size_t count, uint64_t *place,
                     GError **error)
{
    BodyFile *file = database->bodies;
    Extent extent = {0};
    for (size_t i = 0; i < count; i++)
        extent.size += pieces[i].size;
    if (file->written->len == 0) {
        if (lseek(file->fd, 0, SEEK_END) < (off_t)file->length)
            return database_fail(
                database, FAULT_FATAL, error,
                "its body file was cut short while in use, so nothing more is accepted");
        free_retired(file);
    }
    extent = free_space_take(&file->space, in_blocks(extent).size);
    *place = extent.place;
    return write_extent(database, extent, pieces, count, error);
}

void body_file_release(BodyFile *file, Extent extent)
{
    extent = in_blocks(extent);
    g_array_append_val(file->released, extent);
}

bool body_file_needs_sync(const BodyFile *file)
{
    return file->written->len > 0;
}

bool body_file_sync(Database *database, GError **error)
{
    BodyFile *file = database->bodies;
    file->unstarted = 0;
    return !body_file_needs_sync(file) || fdatasync(file->fd) == 0 ||
           database_fail(database, FAULT_FATAL, error, "a sync to disk failed: %s",
                         g_strerror(errno));
}

void body_file_finish(BodyFile *file, bool committed)
{
    const GArray *unused = committed ? file->released : file->written;
    g_array_append_vals(file->retired, unused->data, unused->len);
    g_array_set_size(file->written, 0);
    g_array_set_size(file->released, 0);
}

uint64_t body_file_size(const BodyFile *file)
{
    return file->length;
}

uint64_t body_file_unused(BodyFile *file)
{
    free_retired(file);
    return file->space.bytes;
}

/* Sets `moved` to the bytes moved; 0 if the last part has no better place. */
static bool move_last_part(Database *database, uint64_t *moved, GError **error)
{
    BodyFile *file = database->bodies;
    int64_t last[3] = {0};
    *moved = 0;
    if (!database_numbers(database,
                          "SELECT id, place, size FROM extents ORDER BY place DESC LIMIT 1",
                          NO_VALUES, last, error))
        return false;
    Extent from = {(uint64_t)last[1], (uint64_t)last[2]}, to;
    uint64_t needed = file->space.end - file->space.bytes;
    g_autoptr(GBytes) bytes = from.size ? body_file_read(file, from) : NULL;
    if (bytes == NULL ||
        !free_space_take_before(&file->space, in_blocks(from).size, MIN(from.place, needed), &to))
        return true;
    *moved = from.size;
    body_file_release(file, from);
    return write_extent(database, to, &(Bytes){g_bytes_get_data(bytes, NULL), from.size}, 1,
                        error) &&
           database_run(database, "UPDATE extents SET place = $2 WHERE id = $1",
                        VALUES({.number = last[0]}, number_value(to.place)), error);
}

bool body_file_shrink(Database *database, bool *more, GError **error)
{
    BodyFile *file = database->bodies;
    free_retired(file);
    if ((*more = free_space_cut_end(&file->space, CUT_STEP_BYTES))) {
        file->length = MIN(file->length, file->space.end);
        return ftruncate(file->fd, (off_t)file->length) == 0 || fail_write(database, error);
    }
    if (file->retired->len > 0)
        return true;

    bool ok = database->driver->begin(database, error);
    uint64_t total = 0;
    for (uint64_t moved = 1; ok && moved > 0 && total < MOVE_STEP_BYTES; total += moved)
        ok = move_last_part(database, &moved, error);
    *more = total > 0;
    return database_finish(database, ok, error);
}
