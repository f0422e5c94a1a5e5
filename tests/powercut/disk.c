#include "disk.h"

#include "folder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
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
    bool poisoned, ignores_syncs;
} File;

static GRecMutex lock; /* Guards the rest, and keeps readers out while damage is done. */
static DiskPlan plan;
static GRand *random_source;
static GHashTable *files;
static unsigned operations, writes_to_refuse;

static off_t size_of(const File *file)
{
    return lseek(file->fd, 0, SEEK_END);
}

static void put(const File *file, const void *data, size_t size, off_t offset)
{
    if (syscall(SYS_pwrite64, file->fd, data, size, offset) != (ssize_t)size)
        g_error("the real disk failed a write");
}

static void resize(const File *file, off_t size)
{
    if (syscall(SYS_ftruncate, file->fd, size) != 0)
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
    folder_lose_unsynced(random_source);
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

static void change_clear(gpointer data)
{
    Change *change = data;
    g_bytes_unref(change->before);
    g_clear_pointer(&change->after, g_bytes_unref);
}

/* NULL for a file that need not survive: SQLite's shared memory, and the nameless reserve. */
static File *file_of(int fd)
{
    struct stat facts;
    if (files == NULL || fstat(fd, &facts) != 0)
        return NULL;
    File *file = g_hash_table_lookup(files, GSIZE_TO_POINTER(facts.st_ino));
    if (file != NULL || facts.st_nlink == 0)
        return file;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *name = g_file_read_link(path, NULL);
    if (g_str_has_suffix(name, "-shm") || strstr(name, ".reserve") != NULL)
        return NULL;
    file = g_new(File, 1);
    *file = (File){.fd = open(path, O_RDWR),
                   .synced_size = facts.st_size,
                   .changes = g_array_new(false, false, sizeof(Change)),
                   .ignores_syncs = plan.ignore_syncs && g_str_has_suffix(name, plan.ignore_syncs)};
    g_array_set_clear_func(file->changes, change_clear);
    g_hash_table_insert(files, GSIZE_TO_POINTER(facts.st_ino), file);
    return file;
}

#define LOCK_UNTIL_RETURN                                                                          \
    G_GNUC_UNUSED g_autoptr(GRecMutexLocker) locker = g_rec_mutex_locker_new(&lock)

/* SQLite calls the names that end in 64. */
#define ALSO_AS(name, other) extern __typeof__(name) other __attribute__((alias(#name)))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t pwrite(int fd, const void *data, size_t size, off_t offset)
{
    LOCK_UNTIL_RETURN;
    File *file = file_of(fd);
    if (file == NULL)
        return syscall(SYS_pwrite64, fd, data, size, offset);
    int failure = strikes() ? EIO : 0;
    if (writes_to_refuse > 0) {
        writes_to_refuse--;
        failure = ENOSPC;
    }
    if (failure != 0)
        size = (size_t)g_rand_int_range(random_source, 0, (int)size);
    remember(file, offset, size, g_bytes_new(data, size));
    put(file, data, size, offset);
    errno = failure;
    return failure ? -1 : (ssize_t)size;
}
ALSO_AS(pwrite, pwrite64);

/* Now and then it writes only a part, as the kernel may. */
ssize_t pwritev(int fd, const struct iovec *vectors, int count, off_t offset)
{
    LOCK_UNTIL_RETURN;
    g_autoptr(GByteArray) joined = g_byte_array_new();
    for (int i = 0; i < count; i++)
        g_byte_array_append(joined, vectors[i].iov_base, (guint)vectors[i].iov_len);
    if (g_rand_int_range(random_source, 0, 4) == 0)
        joined->len = (guint)g_rand_int_range(random_source, 1, (int)joined->len + 1);
    return pwrite(fd, joined->data, joined->len, offset);
}

ssize_t pread(int fd, void *data, size_t size, off_t offset)
{
    LOCK_UNTIL_RETURN;
    return syscall(SYS_pread64, fd, data, size, offset);
}
ALSO_AS(pread, pread64);

int ftruncate(int fd, off_t size)
{
    LOCK_UNTIL_RETURN;
    File *file = file_of(fd);
    if (file != NULL)
        remember(file, size, (size_t)MAX(size_of(file) - size, 0), NULL);
    return (int)syscall(SYS_ftruncate, fd, size);
}
ALSO_AS(ftruncate, ftruncate64);

int fsync(int fd)
{
    LOCK_UNTIL_RETURN;
    struct stat facts;
    File *file = fstat(fd, &facts) == 0 && S_ISDIR(facts.st_mode) ? NULL : file_of(fd);
    if (strikes() && file != NULL) {
        file->poisoned = true;
        errno = EIO;
        return -1;
    }
    if (file == NULL && g_strcmp0(plan.ignore_syncs, "folder") != 0)
        folder_synced();
    if (file != NULL && !file->poisoned && !file->ignores_syncs) {
        g_array_set_size(file->changes, 0);
        file->synced_size = size_of(file);
    }
    if (plan.fault != DISK_ERROR)
        strikes(); /* Also just after a sync, before anybody has heard of it. */
    return 0;
}
ALSO_AS(fsync, fdatasync);
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

void disk_install(const DiskPlan *wanted, const char *folder)
{
    plan = *wanted;
    random_source = g_rand_new_with_seed(plan.seed);
    files = g_hash_table_new(NULL, NULL);
    folder_watch(folder);
}
