#include "disk.h"

#include <fcntl.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SECTOR = 512 };

typedef struct {
    off_t offset;
    GBytes *before;
    GBytes *after; /* NULL for a truncation at `offset`. */
} Change;

/* One for each inode, and never closed: closing would drop SQLite's locks. */
typedef struct {
    int fd;
    off_t synced_size;
    GArray *changes; /* Since the last sync. */
    bool poisoned;
} File;

/* Follows the real VFS's file in memory. */
typedef struct {
    const sqlite3_io_methods *real;
    sqlite3_io_methods methods;
    File *file;
} Handle;

static sqlite3_vfs *real_vfs;
static GRecMutex lock; /* Guards the rest, and keeps readers out while damage is done. */
static DiskPlan plan;
static GRand *random_source;
static GHashTable *files;
static unsigned operations, writes_to_refuse;

static Handle *handle_of(sqlite3_file *file)
{
    return (Handle *)((char *)file + real_vfs->szOsFile);
}

static off_t size_of(const File *file)
{
    return lseek(file->fd, 0, SEEK_END);
}

static void put(const File *file, const void *data, size_t size, off_t offset)
{
    if (pwrite(file->fd, data, size, offset) != (ssize_t)size)
        g_error("the real disk failed a write");
}

static void resize(const File *file, off_t size)
{
    if (ftruncate(file->fd, size) != 0)
        g_error("the real disk failed a truncation");
}

static void remember(File *file, off_t offset, size_t size, GBytes *after)
{
    char *before = g_malloc(size);
    ssize_t got = pread(file->fd, before, size, offset);
    g_assert(got >= 0);
    g_array_append_vals(file->changes,
                        &(Change){offset, g_bytes_new_take(before, (gsize)got), after}, 1);
}

static void redo_torn(const File *file, const Change *change)
{
    gsize size;
    const char *data = g_bytes_get_data(change->after, &size);
    for (size_t at = 0, step; at < size; at += step) {
        step = MIN(size - at, SECTOR - ((size_t)change->offset + at) % SECTOR);
        if (g_rand_int_range(random_source, 0, 8) > 0)
            put(file, data + at, step, change->offset + (off_t)at);
    }
}

static void lose_unsynced(gpointer inode, gpointer data, gpointer unused)
{
    File *file = data;
    for (guint i = file->changes->len; i-- > 0;) {
        const Change *change = &g_array_index(file->changes, Change, i);
        put(file, g_bytes_get_data(change->before, NULL), g_bytes_get_size(change->before),
            change->offset);
    }
    resize(file, file->synced_size);

    double survival = g_rand_int_range(random_source, 0, 5) / 4.0;
    for (guint i = 0; i < file->changes->len; i++) {
        const Change *change = &g_array_index(file->changes, Change, i);
        if (g_rand_double(random_source) >= survival)
            continue;
        if (change->after == NULL)
            resize(file, change->offset);
        else if (g_rand_int_range(random_source, 0, 4) == 0)
            redo_torn(file, change);
        else
            put(file, g_bytes_get_data(change->after, NULL), g_bytes_get_size(change->after),
                change->offset);
    }
}

void disk_cut_power(void)
{
    g_rec_mutex_lock(&lock);
    g_hash_table_foreach(files, lose_unsynced, NULL);
    raise(SIGKILL);
    g_assert_not_reached();
}

bool disk_has_struck(void)
{
    G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);
    return plan.at != 0 && operations >= plan.at;
}

/* Counts a write or a sync, and returns whether it must fail. */
static bool strikes(void)
{
    if (++operations != plan.at)
        return false;
    if (plan.fault == DISK_POWER_CUT)
        disk_cut_power();
    if (plan.fault == DISK_KILL)
        raise(SIGKILL);
    if (plan.fault == DISK_FULL)
        writes_to_refuse = (unsigned)g_rand_int_range(random_source, 1, 4);
    return plan.fault == DISK_ERROR;
}

static int disk_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);
    int result = strikes() ? SQLITE_IOERR_WRITE : SQLITE_OK;
    if (writes_to_refuse > 0) {
        writes_to_refuse--;
        result = SQLITE_FULL;
    }
    if (result != SQLITE_OK)
        size = g_rand_int_range(random_source, 0, size);
    remember(handle_of(file)->file, offset, (size_t)size, g_bytes_new(data, (gsize)size));
    put(handle_of(file)->file, data, (size_t)size, offset);
    return result;
}

static int disk_truncate(sqlite3_file *handle, sqlite3_int64 size)
{
    G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);
    File *file = handle_of(handle)->file;
    remember(file, size, (size_t)MAX(size_of(file) - size, 0), NULL);
    resize(file, size);
    return SQLITE_OK;
}

static int disk_sync(sqlite3_file *handle, int flags)
{
    G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);
    File *file = handle_of(handle)->file;
    if (strikes()) {
        file->poisoned = true;
        return SQLITE_IOERR_FSYNC;
    }
    if (!file->poisoned && !plan.ignore_syncs) {
        g_array_set_size(file->changes, 0);
        file->synced_size = size_of(file);
    }
    if (plan.fault != DISK_ERROR)
        strikes(); /* Also just after a sync, before anybody has heard of it. */
    return SQLITE_OK;
}

static int disk_read(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
    G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);
    return handle_of(file)->real->xRead(file, data, size, offset);
}

static void change_clear(gpointer data)
{
    Change *change = data;
    g_bytes_unref(change->before);
    g_clear_pointer(&change->after, g_bytes_unref);
}

static File *file_named(const char *name)
{
    struct stat facts;
    if (stat(name, &facts) != 0)
        g_error("%s has gone", name);
    File *file = g_hash_table_lookup(files, GSIZE_TO_POINTER(facts.st_ino));
    if (file == NULL) {
        file = g_new(File, 1);
        *file = (File){open(name, O_RDWR), facts.st_size, g_array_new(false, false, sizeof(Change)),
                       false};
        g_array_set_clear_func(file->changes, change_clear);
        g_hash_table_insert(files, GSIZE_TO_POINTER(facts.st_ino), file);
    }
    return file;
}

static int disk_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out)
{
    G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock);
    int result = real_vfs->xOpen(real_vfs, name, file, flags, out);
    if (result != SQLITE_OK || name == NULL)
        return result;
    Handle *handle = handle_of(file);
    *handle = (Handle){file->pMethods, *file->pMethods, file_named(name)};
    handle->methods.xRead = disk_read;
    handle->methods.xWrite = disk_write;
    handle->methods.xTruncate = disk_truncate;
    handle->methods.xSync = disk_sync;
    file->pMethods = &handle->methods;
    return SQLITE_OK;
}

void disk_install(const DiskPlan *wanted)
{
    static sqlite3_vfs vfs;
    plan = *wanted;
    random_source = g_rand_new_with_seed(plan.seed);
    files = g_hash_table_new(NULL, NULL);
    real_vfs = sqlite3_vfs_find(NULL);
    vfs = *real_vfs;
    vfs.zName = "powercut";
    vfs.szOsFile += (int)sizeof(Handle);
    vfs.xOpen = disk_open;
    sqlite3_vfs_register(&vfs, true);
}
