#include "history.h"
#include "busmodel/history/block.h"
#include "busmodel/queue/queue.h"
#include "ledger.h"
#include "store/history/blocks.h"
#include "store/open.h"

static char *key_of(uint64_t queue, uint64_t entry)
{
    return g_strdup_printf("entry %" G_GUINT64_FORMAT " of queue %" G_GUINT64_FORMAT, entry, queue);
}

static void replay_event(void *waiting, const HistoryEvent *event)
{
    g_autofree char *key = key_of(event->queue, event->entry);
    if (event->kind == HISTORY_FAILED)
        return;
    if (event->kind == HISTORY_ACCEPTED ? !g_hash_table_add(waiting, g_strdup(key))
                                        : !g_hash_table_remove(waiting, key))
        finding("history has an event too many for %s", key);
}

static void replay_block(void *waiting, uint64_t id, Bytes block)
{
    if (block.size == 0 || !block_read(block, replay_event, waiting))
        finding("a block of history is damaged");
}

bool history_agrees(Broker *broker, const char *folder, GError **error)
{
    g_autoptr(GHashTable) waiting = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(Database) reader =
        database_open(&(StoreOptions){.data_dir = folder}, DATABASE_READER, error);
    if (reader == NULL ||
        !history_blocks_each(reader, 0, INT64_MAX, INT64_MAX, replay_block, waiting, error))
        return false;
    uint64_t depths = 0;
    EACH_VALUE (Queue, queue, broker_queues(broker)) {
        QueueCursor cursor = {0};
        depths += queue_depth(queue);
        for (const Entry *entry; (entry = queue_next(queue, &cursor)) != NULL;) {
            g_autofree char *key = key_of(queue->id, entry->id);
            if (!g_hash_table_contains(waiting, key))
                finding("history does not say that %s waits", key);
        }
    }
    if (depths != g_hash_table_size(waiting))
        finding("history says that %u messages wait, and %" G_GUINT64_FORMAT " do",
                g_hash_table_size(waiting), depths);
    return true;
}
