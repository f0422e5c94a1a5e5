#include "store/database/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool files_fail(GError **error, const char *verb, const char *path)
{
    return bus_fail(error, BUS_ERROR_SYSTEM, "cannot %s %s: %s", verb, path, g_strerror(errno));
}

bool files_sync_parent(const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return files_fail(error, "open", parent);
    bool ok = fsync(fd) == 0 || files_fail(error, "sync", parent);
    close(fd);
    return ok;
}

bool files_make_folder(const char *path, GError **error)
{
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return true;
    g_autofree char *folder = g_canonicalize_filename(path, NULL);
    g_autofree char *parent = g_path_get_dirname(folder);
    if (!files_make_folder(parent, error))
        return false;
    if (g_mkdir_with_parents(folder, 0700) != 0)
        return files_fail(error, "create the folder", folder);
    return files_sync_parent(folder, error);
}

int files_lock_folder(const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        files_fail(error, "open", path);
        return -1;
    }
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    if (errno == EWOULDBLOCK)
        bus_fail(error, BUS_ERROR_IN_USE, "the store in %s is in use by another process", path);
    else
        files_fail(error, "lock", path);
    close(fd);
    return -1;
}

char *files_make_temporary(const char *path, GError **error)
{
    g_autofree char *temporary = g_strconcat(path, ".draft-XXXXXX", NULL);
    int fd = g_mkstemp_full(temporary, O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0) {
        files_fail(error, "create", path);
        return NULL;
    }
    close(fd);
    return g_steal_pointer(&temporary);
}

bool files_publish(const char *temporary, const char *path, GError **error)
{
    if (rename(temporary, path) != 0)
        return files_fail(error, "create", path);
    return files_sync_parent(path, error);
}

bool files_give_to_folder_owner(const char *path, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    struct stat facts;
    return geteuid() != 0 ||
           (stat(folder, &facts) == 0 && lchown(path, facts.st_uid, facts.st_gid) == 0) ||
           files_fail(error, "set the owner of", path);
}

uint64_t files_size(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 ? (uint64_t)facts.st_size : 0;
}

typedef struct {
    uint64_t inode;
    uint32_t device_major, device_minor;
} FileIdentity;

/* Asks for no times: on some kernels that makes the file's next write update its inode. */
static bool identify(const char *path, FileIdentity *identity)
{
    struct statx facts;
    if (statx(AT_FDCWD, path, 0, STATX_INO, &facts) != 0)
        return false;
    *identity = (FileIdentity){facts.stx_ino, facts.stx_dev_major, facts.stx_dev_minor};
    return true;
}

bool files_watch(FileWatch *watch, const char *path, GError **error)
{
    FileIdentity identity;
    if (!identify(path, &identity))
        return files_fail(error, "examine", path);
    if (watch->by_path == NULL)
        watch->by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_hash_table_insert(watch->by_path, g_strdup(path), g_memdup2(&identity, sizeof identity));
    return true;
}

static gboolean is_displaced(gpointer path, gpointer before, gpointer found)
{
    FileIdentity now;
    if (identify(path, &now) && memcmp(&now, before, sizeof now) == 0)
        return false;
    *(const char **)found = path;
    return true;
}

const char *files_find_displaced(const FileWatch *watch)
{
    const char *path = NULL;
    if (watch->by_path != NULL)
        g_hash_table_find(watch->by_path, is_displaced, &path);
    return path;
}

void files_watch_clear(FileWatch *watch)
{
    g_clear_pointer(&watch->by_path, g_hash_table_unref);
}
