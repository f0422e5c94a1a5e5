#include "bridge/base/secret.h"
#include "busmodel/base/text.h"

void secret_free(Secret *secret)
{
    if (secret)
        explicit_bzero(secret, strlen(secret));
    g_free(secret);
}

Secret *secret_parse(const char *text, GError **error)
{
    if (g_str_has_prefix(text, "\xff\xfe") || g_str_has_prefix(text, "\xfe\xff")) {
        bus_fail(error, BUS_ERROR_INVALID, "it is UTF-16; save it as UTF-8");
        return NULL;
    }
    text = text_skip_bom(text);
    size_t length = strcspn(text, "\r\n");
    if (length > 0)
        return g_strndup(text, length);
    bus_fail(error, BUS_ERROR_INVALID, "its first line is empty");
    return NULL;
}

Secret *secret_read(const char *path, GError **error)
{
    g_autoptr(Secret) text = NULL;

    if (!g_file_get_contents(path, &text, NULL, error))
        return NULL;
    Secret *secret = secret_parse(text, error);
    if (secret == NULL)
        g_prefix_error(error, "password file '%s': ", path);
    return secret;
}
