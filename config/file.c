#include "config/file.h"
#include <errno.h>
#include <stdio.h>

GString *config_file_read(const char *path, GError **error)
{
    const size_t most = (size_t)CONFIG_FILE_MIB_MAX << 20;
    g_autoptr(GString) text = g_string_new(NULL);
    FILE *file = fopen(path, "re");
    int failure = file ? 0 : errno;
    if (file) {
        char chunk[BUFSIZ];
        while (text->len <= most && !feof(file) && !ferror(file))
            g_string_append_len(text, chunk, (gssize)fread(chunk, 1, sizeof chunk, file));
        failure = ferror(file) ? errno : 0;
        fclose(file);
    }
    if (failure)
        bus_fail(error, failure == ENOENT ? BUS_ERROR_NOT_FOUND : BUS_ERROR_SYSTEM,
                 "cannot read the file: %s", g_strerror(failure));
    else if (text->len > most)
        bus_fail(error, BUS_ERROR_LIMIT, "the file is larger than %d MiB", CONFIG_FILE_MIB_MAX);
    else
        return g_steal_pointer(&text);
    return NULL;
}
