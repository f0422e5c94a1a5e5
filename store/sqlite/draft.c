/* store/sqlite/draft.c: new store files, written aside and renamed into place. */
#include "store/files.h"
#include "store/schema.h"
#include "store/sqlite/driver.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

char *sqlite_store_path(const char *data_dir)
{
    return g_build_filename(data_dir, "store.db", NULL);
}

/* Returns the name of a synced file beside `path`. */
static char *write_draft(const char *path, SqliteFill *fill, void *context, GError **error)
{
    g_autofree char *draft = files_make_draft(path, error);
    if (draft == NULL)
        return NULL;
    g_autoptr(Database) database = sqlite_open_file(draft, DATABASE_WRITER, error);
    if (database && schema_upgrade(database, &store_schema, error) &&
        (fill == NULL || fill(context, database, error)))
        return g_steal_pointer(&draft);
    unlink(draft);
    return NULL;
}

bool sqlite_make_file(const char *path, SqliteFill *fill, void *context, GError **error)
{
    g_autofree char *draft = write_draft(path, fill, context, error);
    if (draft == NULL)
        return false;
    if (files_publish(draft, path, error))
        return true;
    unlink(draft);
    return false;
}

/* A restore run by root must leave a store that the service's user can open. */
static bool give_to_folder_owner(const char *draft, const char *folder, GError **error)
{
    struct stat facts;
    if (geteuid() != 0 ||
        (stat(folder, &facts) == 0 && chown(draft, facts.st_uid, facts.st_gid) == 0))
        return true;
    return files_fail(error, "set the owner of", draft);
}

/* The old log must go before the new file comes, or SQLite would replay one into the other. The
 * old file keeps its name until then, so a crash never leaves a folder that looks new. */
static bool retire_store(const char *path, bool keep, GError **error)
{
    g_autofree char *kept = g_strdup_printf("%s.replaced-%" G_GINT64_FORMAT, path,
                                            g_get_real_time() / G_TIME_SPAN_MILLISECOND);
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    g_autofree char *kept_log = g_strconcat(kept, "-wal", NULL);
    g_autofree char *index = g_strconcat(path, "-shm", NULL);
    if (keep && link(path, kept) != 0 && errno != ENOENT)
        return files_fail(error, "keep a copy of", path);
    if ((keep ? rename(log, kept_log) : unlink(log)) != 0 && errno != ENOENT)
        return files_fail(error, "remove", log);
    return unlink(index) == 0 || errno == ENOENT || files_fail(error, "remove", index);
}

bool sqlite_replace_store(const char *data_dir, bool keep_old, SqliteFill *fill, void *context,
                          GError **error)
{
    g_autofree char *path = sqlite_store_path(data_dir);
    g_autofree char *draft = write_draft(path, fill, context, error);
    if (draft == NULL)
        return false;
    if (give_to_folder_owner(draft, data_dir, error) && retire_store(path, keep_old, error) &&
        files_publish(draft, path, error))
        return true;
    unlink(draft);
    return false;
}
