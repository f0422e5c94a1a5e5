#include "bridge/base/secret.h"

void secret_free(Secret *secret)
{
    if (secret)
        explicit_bzero(secret, strlen(secret));
    g_free(secret);
}

Secret *secret_read(const char *path, GError **error)
{
    g_autoptr(Secret) text = NULL;

    if (!g_file_get_contents(path, &text, NULL, error))
        return NULL;
    size_t length = strcspn(text, "\r\n");
    if (length > 0)
        return g_strndup(text, length);
    bus_fail(error, BUS_ERROR_INVALID, "password file '%s' is empty", path);
    return NULL;
}
