#include "busmodel/base/base.h"
#include <sodium.h>

GQuark bus_error_quark(void)
{
    return g_quark_from_static_string("busbridge-error");
}

bool bus_fail(GError **error, BusError code, const char *format, ...)
{
    if (error != NULL) {
        va_list arguments;
        va_start(arguments, format);
        g_propagate_error(error, g_error_new_valist(BUS_ERROR, (int)code, format, arguments));
        va_end(arguments);
    }
    return false;
}

uint64_t bytes_hash(Bytes bytes)
{
    static unsigned char key[crypto_shorthash_KEYBYTES];
    static gsize keyed;
    if (g_once_init_enter(&keyed)) {
        if (sodium_init() < 0)
            g_error("libsodium cannot start");
        crypto_shorthash_keygen(key);
        g_once_init_leave(&keyed, 1);
    }
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, bytes.size ? bytes.data : key, bytes.size, key);
    return hash;
}

static guint name_hash(gconstpointer name)
{
    return (guint)bytes_hash(bytes_of(name));
}

GHashTable *name_table_new(GDestroyNotify free_key, GDestroyNotify free_value)
{
    return g_hash_table_new_full(name_hash, g_str_equal, free_key, free_value);
}
