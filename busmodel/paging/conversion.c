#include "busmodel/paging/conversion.h"
#include "busmodel/bus/state.h"
#include "busmodel/mediation/converter.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/paging/assembly.h"
#include "busmodel/paging/budget.h"
#include "busmodel/paging/pager.h"
#include "busmodel/paging/spool.h"

enum { UNASKED_SWEEPS_MAX = 3 };

struct Conversions {
    Broker *broker;
    GHashTable *by_body; /* Wanted, by the Body of the message as it was sent. */
    GQueue running;      /* Conversion. */
    GQueue waiters;
};

/* All that is asked of one message. */
typedef struct {
    Message *sent;
    GPtrArray *conversions;
    int unasked_sweeps;
} Wanted;

typedef struct {
    Conversions *owner;
    Message *source; /* A copy, so that `sent` has only its owners' references. */
    char *charset;
    bool to_text;

    Converter *converter; /* While it runs. */
    uint32_t next_chunk;
    PageReader reader;
    GList node;

    GByteArray *start; /* Of the result, for the head. */
    Body *rest;
    GError *failure;
} Conversion;

static void stop(Conversion *conversion)
{
    list_leave(&conversion->owner->running, &conversion->node);
    page_reader_release(&conversion->reader);
    g_clear_pointer(&conversion->converter, converter_free);
}

static void conversion_free(gpointer data)
{
    Conversion *conversion = data;
    stop(conversion);
    message_unref(conversion->source);
    g_free(conversion->charset);
    g_byte_array_unref(conversion->start);
    body_unref(conversion->rest);
    g_clear_error(&conversion->failure);
    g_free(conversion);
}

static void wanted_free(gpointer data)
{
    Wanted *wanted = data;
    g_ptr_array_unref(wanted->conversions);
    message_unref(wanted->sent);
    g_free(wanted);
}

Conversions *conversions_new(Broker *broker)
{
    Conversions *conversions = g_new(Conversions, 1);
    *conversions = (Conversions){.broker = broker,
                                 .by_body = g_hash_table_new_full(NULL, NULL, NULL, wanted_free)};
    return conversions;
}

void conversions_free(Conversions *conversions)
{
    g_hash_table_unref(conversions->by_body);
    g_free(conversions);
}

Conversions *broker_conversions(const Broker *broker)
{
    return broker->conversions;
}

static void keep_output(Conversion *conversion, Bytes output)
{
    size_t first = MIN(output.size, PREVIEW_BYTES - conversion->start->len);
    wire_put_raw(conversion->start, (Bytes){output.data, first});
    for (size_t at = first, size; at < output.size; at += size) {
        size = MIN(output.size - at, LARGE_MESSAGE);
        spool_append(conversion->rest, chunk_new(g_memdup2(output.data + at, size), size));
    }
    if (conversion->source->durable || budget_must_spill(conversion->owner->broker->budget))
        spool_write(conversion->rest);
}

static void convert(Conversion *conversion, Bytes more)
{
    bool last = conversion->next_chunk == conversion->source->body->chunks;
    g_autoptr(GByteArray) output = g_byte_array_sized_new(1);
    const MemoryBudget *budget = conversion->owner->broker->budget;
    /* One without a charset is for a consumer, and those go on when producers cannot. */
    if (!converter_add(conversion->converter, more, last, output, &conversion->failure) ||
        !(conversion->charset ? budget_may_store : budget_may_move)(budget, output->len,
                                                                    &conversion->failure)) {
        stop(conversion);
        return;
    }
    keep_output(conversion, (Bytes){output->data, output->len});
    if (!last)
        return;
    g_byte_array_set_size(output, 0);
    converter_put_start(conversion->converter, output);
    g_byte_array_prepend(conversion->start, output->data, output->len);
    stop(conversion);
}

static Conversion *find_or_start(Conversions *conversions, Wanted *wanted, const Message *message,
                                 const char *charset, bool to_text)
{
    for (guint i = 0; i < wanted->conversions->len; i++) {
        Conversion *found = wanted->conversions->pdata[i];
        if (found->source->body == message->body && found->to_text == to_text &&
            g_strcmp0(found->charset, charset) == 0)
            return found;
    }
    Conversion *conversion = g_new(Conversion, 1);
    *conversion = (Conversion){.owner = conversions,
                               .source = message_copy(message),
                               .charset = g_strdup(charset),
                               .to_text = to_text,
                               .converter = converter_new(charset, to_text),
                               .start = g_byte_array_new(),
                               .rest = spool_begin(conversions->broker->spool)};
    g_ptr_array_add(wanted->conversions, conversion);
    list_join(&conversions->running, &conversion->node, conversion);
    convert(conversion, message_section(message, SECTION_BODY));
    return conversion;
}

Message *conversions_get(Conversions *conversions, Message *sent, const Message *message,
                         const char *charset, bool to_text, GError **error)
{
    Wanted *wanted = g_hash_table_lookup(conversions->by_body, sent->body);
    if (wanted == NULL) {
        wanted = g_new(Wanted, 1);
        *wanted = (Wanted){message_ref(sent), g_ptr_array_new_with_free_func(conversion_free), 0};
        g_hash_table_insert(conversions->by_body, sent->body, wanted);
    }
    wanted->unasked_sweeps = 0;

    Conversion *conversion = find_or_start(conversions, wanted, message, charset, to_text);
    if (conversion->converter != NULL) {
        bus_fail(error, BUS_ERROR_PENDING, "the body of a message is being converted");
        return NULL;
    }
    if (conversion->failure == NULL)
        return message_with_body(message, (Bytes){conversion->start->data, conversion->start->len},
                                 conversion->rest->chunks > 0 ? conversion->rest : NULL);
    g_propagate_error(error, g_error_copy(conversion->failure));
    if (conversion->failure->code == BUS_ERROR_FULL)
        g_ptr_array_remove(wanted->conversions, conversion);
    return NULL;
}

void conversions_await(Conversions *conversions, Waiter *waiter)
{
    waiter_join(waiter, &conversions->waiters);
}

void conversions_forget(Conversions *conversions, const Message *sent)
{
    g_hash_table_remove(conversions->by_body, sent->body);
}

/* False if it waits for the store. */
static bool convert_next_chunk(Conversion *conversion)
{
    Body *body = conversion->source->body;
    g_autoptr(GBytes) chunk = pager_chunk(conversion->owner->broker->pager, &conversion->reader,
                                          body, conversion->next_chunk);
    const char *unreadable = page_reader_failure(&conversion->reader);
    if (chunk != NULL) {
        conversion->next_chunk++;
        convert(conversion, bytes_in(chunk));
        return true;
    }
    if (body->damaged)
        bus_fail(&conversion->failure, BUS_ERROR_MALFORMED, "the body is damaged in the store");
    else if (unreadable != NULL)
        bus_fail(&conversion->failure, BUS_ERROR_FULL, "the body cannot be read back: %s",
                 unreadable);
    else
        return false;
    stop(conversion);
    return true;
}

ConversionProgress conversions_work(Conversions *conversions)
{
    GQueue *running = &conversions->running;
    for (guint left = running->length; left > 0 && budget_may_spool(conversions->broker->budget);
         left--) {
        Conversion *conversion = running->head->data;
        g_queue_push_tail_link(running, g_queue_pop_head_link(running));
        if (!convert_next_chunk(conversion))
            continue;
        if (conversion->converter != NULL)
            return CONVERSIONS_GO_ON;
        waiters_wake(&conversions->waiters);
        return CONVERSIONS_ONE_ENDED;
    }
    return CONVERSIONS_WAIT;
}

static gboolean is_abandoned(gpointer body, gpointer value, gpointer unused)
{
    Wanted *wanted = value;
    return wanted->sent->references == 1 && ++wanted->unasked_sweeps > UNASKED_SWEEPS_MAX;
}

void conversions_sweep(Conversions *conversions)
{
    g_hash_table_foreach_remove(conversions->by_body, is_abandoned, NULL);
    waiters_wake(&conversions->waiters);
}
