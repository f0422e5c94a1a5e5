/* store/sqlite/vfs.c: changes when SQLite's writes reach the disk.
 *
 * SQLite writes each page of the log with two system calls. Other connections learn of a commit
 * only after its sync, so until then its writes can wait here and be merged; any failure fails the
 * commit. */
#include "store/sqlite/connection.h"

#include <errno.h>

enum {
    BUFFER_BYTES = (128 << 10) - 512, /* The unix VFS writes less than 128 KiB a call. */
    SYNC_STEP_BYTES = 4 << 20,
};

/* The file of the VFS below comes first, so that its methods work on ours as they are. */
typedef struct {
    const sqlite3_io_methods *below;
    sqlite3_io_methods methods;
    uint8_t *buffer;
    sqlite3_int64 offset;
    int used;
    int unsynced; /* Bytes, of a file that is synced in steps. */
} Buffered;

static sqlite3_vfs *below;

static size_t below_size(void)
{
    return ((size_t)below->szOsFile + 7) / 8 * 8;
}

static Buffered *buffered(sqlite3_file *file)
{
    return (Buffered *)((char *)file + below_size());
}

/* A quota or a file size limit is a full disk too. */
static int write_through(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    errno = 0;
    int result = buffered(file)->below->xWrite(file, data, size, offset);
    bool full = result == SQLITE_IOERR_WRITE && (errno == EDQUOT || errno == EFBIG);
    return full ? SQLITE_FULL : result;
}

static int write_and_sync(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    int result = write_through(file, data, size, offset);
    if (result != SQLITE_OK || (buffered(file)->unsynced += size) < SYNC_STEP_BYTES)
        return result;
    buffered(file)->unsynced = 0;
    return buffered(file)->below->xSync(file, SQLITE_SYNC_NORMAL);
}

void sqlite_sync_in_steps(Sqlite *sqlite)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(sqlite->handle, NULL, SQLITE_FCNTL_FILE_POINTER, &file);
    buffered(file)->methods.xWrite = write_and_sync;
}

static int flush(sqlite3_file *file)
{
    Buffered *log = buffered(file);
    int size = log->used;
    log->used = 0;
    return size ? write_through(file, log->buffer, size, log->offset) : SQLITE_OK;
}

static int log_write(sqlite3_file *file, const void *data, int size, sqlite3_int64 offset)
{
    Buffered *log = buffered(file);
    if (offset != log->offset + log->used || log->used + size > BUFFER_BYTES) {
        int result = flush(file);
        if (result != SQLITE_OK)
            return result;
        log->offset = offset;
    }
    if (log->buffer == NULL)
        log->buffer = g_malloc(BUFFER_BYTES);
    g_assert(size <= BUFFER_BYTES); /* Pages have 64 KiB at most. */
    memcpy(log->buffer + log->used, data, (size_t)size);
    log->used += size;
    return SQLITE_OK;
}

static int log_read(sqlite3_file *file, void *data, int size, sqlite3_int64 offset)
{
    Buffered *log = buffered(file);
    bool overlaps = offset < log->offset + log->used && offset + size > log->offset;
    int result = overlaps ? flush(file) : SQLITE_OK;
    return result == SQLITE_OK ? log->below->xRead(file, data, size, offset) : result;
}

static int log_sync(sqlite3_file *file, int flags)
{
    int result = flush(file);
    return result == SQLITE_OK ? buffered(file)->below->xSync(file, flags) : result;
}

static int log_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    int result = flush(file);
    return result == SQLITE_OK ? buffered(file)->below->xTruncate(file, size) : result;
}

static int log_size(sqlite3_file *file, sqlite3_int64 *size)
{
    int result = flush(file);
    return result == SQLITE_OK ? buffered(file)->below->xFileSize(file, size) : result;
}

/* What still waits belongs to a transaction that was rolled back. */
static int log_close(sqlite3_file *file)
{
    g_free(buffered(file)->buffer);
    return buffered(file)->below->xClose(file);
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                     int *flags_out)
{
    int result = below->xOpen(below, name, file, flags, flags_out);
    if (result != SQLITE_OK)
        return result;
    Buffered *log = buffered(file);
    *log = (Buffered){.below = file->pMethods, .methods = *file->pMethods};
    log->methods.xWrite = write_through;
    /* Without this property, SQLite pads a commit with pages that follow its sync. */
    bool sync_is_last = log->below->xDeviceCharacteristics(file) & SQLITE_IOCAP_POWERSAFE_OVERWRITE;
    if ((flags & SQLITE_OPEN_WAL) && sync_is_last) {
        log->methods.xWrite = log_write;
        log->methods.xRead = log_read;
        log->methods.xSync = log_sync;
        log->methods.xTruncate = log_truncate;
        log->methods.xFileSize = log_size;
        log->methods.xClose = log_close;
    }
    file->pMethods = &log->methods;
    return SQLITE_OK;
}

static gpointer register_vfs(gpointer unused)
{
    static sqlite3_vfs vfs;
    below = sqlite3_vfs_find(NULL);
    vfs = *below;
    vfs.zName = "busbridge";
    vfs.szOsFile = (int)(below_size() + sizeof(Buffered));
    vfs.xOpen = open_file;
    sqlite3_vfs_register(&vfs, false);
    return &vfs;
}

const char *sqlite_buffered_vfs(void)
{
    static GOnce once = G_ONCE_INIT;
    const sqlite3_vfs *vfs = g_once(&once, register_vfs, NULL);
    return vfs->zName;
}
