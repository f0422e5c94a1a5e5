#include "bridge/login/throttle.h"

enum { SWEEP_MINIMUM = 1024 };

struct Throttle {
    int burst;
    int64_t interval;
    GHashTable *whole_at; /* By key: when its allowance is whole again. */
    size_t sweep_size;
};

Throttle *throttle_new(int burst, int64_t interval)
{
    Throttle *throttle = g_new(Throttle, 1);

    *throttle = (Throttle){burst, interval, name_table_new(g_free, g_free), SWEEP_MINIMUM};
    return throttle;
}

void throttle_free(Throttle *throttle)
{
    g_hash_table_unref(throttle->whole_at);
    g_free(throttle);
}

bool throttle_allows(const Throttle *throttle, const char *key, int64_t now)
{
    const int64_t *whole_at = g_hash_table_lookup(throttle->whole_at, key);

    return whole_at == NULL || *whole_at - now <= (throttle->burst - 1) * throttle->interval;
}

static gboolean is_whole(gpointer key, gpointer whole_at, gpointer now)
{
    return *(int64_t *)whole_at <= *(int64_t *)now;
}

void throttle_charge(Throttle *throttle, const char *key, int64_t now)
{
    if (throttle_size(throttle) >= throttle->sweep_size) {
        g_hash_table_foreach_remove(throttle->whole_at, is_whole, &now);
        throttle->sweep_size = MAX(SWEEP_MINIMUM, 2 * throttle_size(throttle));
    }
    int64_t *whole_at = g_hash_table_lookup(throttle->whole_at, key);
    if (whole_at == NULL) {
        whole_at = g_new0(int64_t, 1);
        g_hash_table_insert(throttle->whole_at, g_strdup(key), whole_at);
    }
    *whole_at = MAX(*whole_at, now) + throttle->interval;
}

void throttle_refund(Throttle *throttle, const char *key)
{
    int64_t *whole_at = g_hash_table_lookup(throttle->whole_at, key);

    if (whole_at)
        *whole_at -= throttle->interval;
}

size_t throttle_size(const Throttle *throttle)
{
    return g_hash_table_size(throttle->whole_at);
}
