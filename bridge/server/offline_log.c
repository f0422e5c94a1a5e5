#include "bridge/server/offline_log.h"
#include "bridge/base/log.h"

#define RECORD_OFFLINE_LOG "offline-log" /* An array of lines, by a rising number. */

void offline_log_save(Broker *broker)
{
    json_auto_t *lines = log_take_copies();
    if (json_array_size(lines) == 0)
        return;
    g_autofree char *key = g_strdup_printf("%020" G_GUINT64_FORMAT, broker_take_id(broker));
    broker_put_record(broker, RECORD_OFFLINE_LOG, key, json_incref(lines));
}

void offline_log_replay(Broker *broker)
{
    GHashTable *records = broker_records(broker, RECORD_OFFLINE_LOG);
    if (records == NULL)
        return;
    g_autoptr(GList) keys = g_list_sort(g_hash_table_get_keys(records), (GCompareFunc)strcmp);
    for (GList *key = keys; key != NULL; key = key->next) {
        size_t i;
        json_t *line;
        json_array_foreach (g_hash_table_lookup(records, key->data), i, line)
            g_message("while no server ran: %s", json_string_value(line));
        broker_put_record(broker, RECORD_OFFLINE_LOG, key->data, NULL);
    }
}
