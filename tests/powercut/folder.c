#include "folder.h"

#include <stdio.h>
#include <unistd.h>

static const char *folder;
static char *synced; /* A folder of hard links, under the names that are synced. */

static GPtrArray *names_in(const char *path)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    for (const char *name; listing != NULL && (name = g_dir_read_name(listing));)
        g_ptr_array_add(names, g_strdup(name));
    return names;
}

void folder_empty(const char *path)
{
    g_autoptr(GPtrArray) names = names_in(path);
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *file = g_build_filename(path, names->pdata[i], NULL);
        unlink(file);
    }
}

void folder_forget(const char *path)
{
    g_autofree char *links = g_strconcat(path, "-synced", NULL);
    folder_empty(links);
    rmdir(links);
}

void folder_synced(void)
{
    folder_empty(synced);
    g_autoptr(GPtrArray) names = names_in(folder);
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *file = g_build_filename(folder, names->pdata[i], NULL);
        g_autofree char *copy = g_build_filename(synced, names->pdata[i], NULL);
        if (link(file, copy) != 0)
            g_error("cannot link %s", file);
    }
}

void folder_watch(const char *path)
{
    folder = path;
    synced = g_strconcat(path, "-synced", NULL);
    g_mkdir_with_parents(synced, 0700);
    folder_synced();
}

void folder_lose_unsynced(GRand *random)
{
    g_autoptr(GPtrArray) names = names_in(folder);
    g_ptr_array_extend_and_steal(names, names_in(synced));
    for (guint i = 0; i < names->len; i++) {
        g_autofree char *file = g_build_filename(folder, names->pdata[i], NULL);
        g_autofree char *copy = g_build_filename(synced, names->pdata[i], NULL);
        if (g_rand_boolean(random))
            continue;
        unlink(file);
        if (link(copy, file) != 0 && g_file_test(copy, G_FILE_TEST_EXISTS))
            g_error("cannot put %s back", file);
    }
}
