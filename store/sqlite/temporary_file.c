/* store/sqlite/temporary_file.c: new store files, written aside and renamed into place. */
#include "store/database/files.h"
#include "store/database/schema.h"
#include "store/sqlite/driver.h"

#include <errno.h>
#include <stdio.h>

#include <unistd.h>

char *sqlite_store_path(const char *data_dir)
{
    return g_build_filename(data_dir, "store.db", NULL);
}

char *sqlite_bodies_path(const char *store_path)
{
    return g_strconcat(store_path, "-bodies", NULL);
}

/* Returns the name of a synced file beside `path`. */
static char *write_temporary(const char *path, SqliteFill *fill, void *context, GError **error)
{
    g_autofree char *temporary = files_make_temporary(path, error);
    if (temporary == NULL)
        return NULL;
    g_autoptr(Database) database = sqlite_open_file(temporary, DATABASE_WRITER, error);
    if (database && schema_upgrade(database, &store_schema, error) &&
        (fill == NULL || fill(context, database, error)))
        return g_steal_pointer(&temporary);
    unlink(temporary);
    return NULL;
}

bool sqlite_make_file(const char *path, SqliteFill *fill, void *context, GError **error)
{
    g_autofree char *temporary = write_temporary(path, fill, context, error);
    if (temporary == NULL)
        return false;
    if (files_publish(temporary, path, error))
        return true;
    unlink(temporary);
    return false;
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
    g_autofree char *bodies = sqlite_bodies_path(path);
    g_autofree char *kept_bodies = sqlite_bodies_path(kept);
    if (keep && ((link(path, kept) != 0 && errno != ENOENT) ||
                 (link(bodies, kept_bodies) != 0 && errno != ENOENT)))
        return files_fail(error, "keep a copy of", path);
    if ((keep ? rename(log, kept_log) : unlink(log)) != 0 && errno != ENOENT)
        return files_fail(error, "remove", log);
    return unlink(index) == 0 || errno == ENOENT || files_fail(error, "remove", index);
}

bool sqlite_replace_store(const char *data_dir, bool keep_old, SqliteFill *fill, void *context,
                          GError **error)
{
    g_autofree char *path = sqlite_store_path(data_dir);
    g_autofree char *temporary = write_temporary(path, fill, context, error);
    if (temporary == NULL)
        return false;
    if (files_give_to_folder_owner(temporary, error) && retire_store(path, keep_old, error) &&
        files_publish(temporary, path, error)) {
        g_autofree char *bodies = sqlite_bodies_path(path);
        unlink(bodies); /* The new store has all its parts within it. */
        return true;
    }
    unlink(temporary);
    return false;
}
