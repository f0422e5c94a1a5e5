#include "busmodel/history/recorder.h"
#include "busmodel/bus/state.h"
#include "busmodel/history/keys.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/routing/transmission_queue.h"

enum {
    BUFFER_BYTES = 256 << 10,
    BLOCK_BYTES = BUFFER_BYTES - (16 << 10), /* A large commit gets several. */
};

/* The JMS connector keeps a message's first id here. */
#define FIRST_ID_PROPERTY "BusbridgeMessageID"

/* Why an entry is about to be removed. */
typedef struct {
    HistoryKind kind; /* HISTORY_NONE for no entry. */
    uint64_t queue, entry;
    uint64_t copies;
    GString *detail;
} Cause;

typedef struct Recorder {
    Broker *broker;
    GStrv properties;
    BlockWriter *writer;
    uint64_t batch; /* The one that `block` is in. */
    HistoryBlock block;
    /* For the first block of odd and of even batches. Growing a new one each time would leave holes
     * all through a backlog's entries. */
    GByteArray *buffers[2];
    struct {
        const Destination *destination;
        const char *address;
        uint64_t generation; /* 0 unless the block's last place is that of a mediation. */
    } mediator;
    const Message *last_arrival; /* If that was the last event. Only compared. */
    Cause cause;
    char texts[HISTORY_FIELDS_MAX][VALUE_TEXT_BYTES];
} Recorder;

static void open_block(Recorder *recorder)
{
    Batch *batch = broker_batch(recorder->broker);
    /* An entry that leaves stays in one block with its copies. */
    if (recorder->batch == batch->number &&
        (recorder->block.bytes->len < BLOCK_BYTES || recorder->cause.copies > 0))
        return;
    GByteArray *bytes =
        recorder->batch == batch->number
            ? g_byte_array_sized_new(BUFFER_BYTES)
            : g_byte_array_ref(g_byte_array_set_size(recorder->buffers[batch->number % 2], 0));
    recorder->batch = batch->number;
    recorder->block = (HistoryBlock){broker_take_id(recorder->broker), bytes};
    recorder->mediator.generation = 0;
    recorder->last_arrival = NULL;
    recorder->cause.copies = 0;
    g_array_append_val(batch->history, recorder->block);
    block_writer_start(recorder->writer, recorder->block.bytes);
}

static void put_event(Recorder *recorder, HistoryEvent *event)
{
    const Broker *broker = recorder->broker;
    event->time = broker->now;
    if (event->kind != HISTORY_EXPIRED) {
        event->by = bytes_of(broker->actor.name);
        event->user = bytes_of(broker->actor.user);
    }
    block_writer_put(recorder->writer, event);
    recorder->last_arrival = NULL;
}

static void add_value(Recorder *recorder, HistoryMessage *described, WireValue value)
{
    described->fields[described->count] = history_spell(&value, recorder->texts[described->count]);
    described->count++;
}

static void add_property(Recorder *recorder, HistoryMessage *described, const Message *message,
                         const char *name)
{
    WireValue value = message_lookup(message, SECTION_APPLICATION, name);
    if (value.type == WIRE_NULL)
        return;
    described->fields[described->count++] = bytes_of(name);
    add_value(recorder, described, value);
}

static void describe_message(Recorder *recorder, const Message *message, HistoryMessage *described)
{
    described->count = 0;
    add_value(recorder, described, message_property(message, PROPERTY_MESSAGE_ID));
    add_value(recorder, described, message_property(message, PROPERTY_CORRELATION_ID));
    described->fields[described->count++] = bytes_of(message->envelope[ENVELOPE_TOPIC]);
    for (char **name = recorder->properties; name != NULL && *name != NULL; name++)
        add_property(recorder, described, message, *name);
    if (message->envelope[ENVELOPE_VIA] != NULL)
        add_property(recorder, described, message, FIRST_ID_PROPERTY);
}

static void describe_destination(const Destination *destination, HistoryPlace *place)
{
    place->names[PLACE_DESTINATION] = bytes_of(destination->name);
    place->is_defined_queue = destination->queue != NULL && destination->definition != NULL;
}

static void describe_subscription(const Subscription *subscription, HistoryPlace *place)
{
    describe_destination(subscription->space, place);
    place->names[PLACE_SUBSCRIPTION] = bytes_of(subscription->name);
    if (subscription->kind != SUBSCRIPTION_PROXY) {
        place->names[PLACE_CLIENT_ID] = bytes_of(subscription->client);
        return;
    }
    place->names[PLACE_NEXT_BUS] =
        (Bytes){(const uint8_t *)subscription->client, strcspn(subscription->client, "/")};
    place->keeps_ids = true;
}

static void describe_xmitq(const TransmissionQueue *xmitq, HistoryPlace *place)
{
    place->names[PLACE_DESTINATION] = bytes_of(xmitq->target_name);
    place->names[PLACE_TARGET_BUS] = bytes_of(xmitq->target_bus);
    place->names[PLACE_NEXT_BUS] = bytes_of(xmitq->first_hop->name);
    place->keeps_ids = !xmitq->first_hop->profile->connector;
}

static void describe_place(const TraceEvent *event, HistoryPlace *place)
{
    const Queue *queue = event->queue;
    *place = (HistoryPlace){.names[PLACE_BUS] = bytes_of((queue ? queue->bus : event->bus)->name)};
    if (queue != NULL && queue->xmitq != NULL)
        describe_xmitq(queue->xmitq, place);
    else if (queue != NULL && queue->subscription != NULL)
        describe_subscription(queue->subscription, place);
    else if (queue != NULL ? queue->destination : event->destination)
        describe_destination(queue ? queue->destination : event->destination, place);
    else
        place->names[PLACE_DESTINATION] = bytes_of(event->address);
}

/* A mediation's address is the name in a definition, which lasts for a generation. */
static bool is_last_mediator(const Recorder *recorder, const TraceEvent *event)
{
    return event->history == HISTORY_MEDIATED &&
           recorder->mediator.generation == recorder->broker->generation &&
           recorder->mediator.destination == event->destination &&
           recorder->mediator.address == event->address;
}

/* An arrival, or an event of a message that is on no queue. */
static void record_message(Recorder *recorder, const TraceEvent *from)
{
    HistoryMessage message;
    HistoryPlace place;
    HistoryEvent event = {.kind = from->history,
                          .queue = from->entry ? from->queue->id : 0,
                          .entry = from->entry,
                          .detail = bytes_of(from->detail)};
    open_block(recorder);
    if (from->message != recorder->last_arrival) {
        describe_message(recorder, from->message, &message);
        event.message = &message;
    }
    if (event.queue == 0 ? !is_last_mediator(recorder, from)
                         : !block_writer_knows(recorder->writer, event.queue)) {
        recorder->mediator.destination = from->destination;
        recorder->mediator.address = from->address;
        recorder->mediator.generation =
            from->history == HISTORY_MEDIATED ? recorder->broker->generation : 0;
        describe_place(from, &place);
        event.place = &place;
    }
    put_event(recorder, &event);
    recorder->last_arrival = from->entry ? from->message : NULL;
    recorder->cause.copies += recorder->cause.kind != HISTORY_NONE;
}

static void record_entry(Recorder *recorder, const TraceEvent *from, HistoryKind kind, Bytes detail,
                         uint64_t copies)
{
    open_block(recorder);
    put_event(recorder, &(HistoryEvent){.kind = kind,
                                        .queue = from->queue->id,
                                        .entry = from->entry,
                                        .detail = detail,
                                        .copies = copies});
}

static bool has_cause(const Recorder *recorder, const TraceEvent *event)
{
    const Cause *cause = &recorder->cause;
    return cause->kind != HISTORY_NONE && cause->entry == event->entry &&
           cause->queue == event->queue->id;
}

static void forget_cause(Recorder *recorder)
{
    recorder->cause.kind = HISTORY_NONE;
    recorder->cause.copies = 0;
}

/* The first cause counts: a transfer names its own, and then settles the entry as a consumer. */
static void note_cause(Recorder *recorder, const TraceEvent *event)
{
    Cause *cause = &recorder->cause;
    if (has_cause(recorder, event))
        return;
    *cause = (Cause){event->history, event->queue->id, event->entry, 0, cause->detail};
    if (event->detail != NULL || cause->detail->len > 0)
        g_string_assign(cause->detail, event->detail ? event->detail : "");
}

static void record_removal(Recorder *recorder, const TraceEvent *event)
{
    const Cause *cause = &recorder->cause;
    if (has_cause(recorder, event))
        record_entry(recorder, event, cause->kind,
                     (Bytes){(const uint8_t *)cause->detail->str, cause->detail->len},
                     cause->copies);
    else
        record_entry(recorder, event, HISTORY_DELETED, bytes_of(event->detail), 0);
}

static void on_event(Recorder *recorder, const TraceEvent *event)
{
    /* A message that is not in memory may be one that was only spilled. Its arrival was not
     * recorded, so no search finds the rest. */
    bool wanted = event->message == NULL || event->message->durable;
    if (event->history == HISTORY_REMOVED || event->history == HISTORY_STAYED) {
        if (wanted && event->history == HISTORY_REMOVED)
            record_removal(recorder, event);
        forget_cause(recorder);
    } else if (event->history == HISTORY_ACCEPTED || event->entry == 0) {
        if (wanted)
            record_message(recorder, event);
    } else if (event->history != HISTORY_FAILED) {
        note_cause(recorder, event);
    } else if (wanted) {
        record_entry(recorder, event, HISTORY_FAILED, bytes_of(event->detail), 0);
    }
}

static void recorder_free(Recorder *recorder)
{
    g_strfreev(recorder->properties);
    block_writer_free(recorder->writer);
    for (size_t i = 0; i < G_N_ELEMENTS(recorder->buffers); i++)
        g_byte_array_unref(recorder->buffers[i]);
    g_string_free(recorder->cause.detail, TRUE);
    g_free(recorder);
}

void history_configure(Broker *broker, const HistorySettings *settings)
{
    uint64_t last_block = broker->recorder ? broker->recorder->block.id : 0;
    g_clear_pointer(&broker->recorder, recorder_free);
    if (settings == NULL || settings->keep_days == 0)
        return;
    Recorder *recorder = broker->recorder = g_new0(Recorder, 1);
    recorder->broker = broker;
    recorder->properties = g_strdupv(settings->properties);
    recorder->writer = block_writer_new();
    for (size_t i = 0; i < G_N_ELEMENTS(recorder->buffers); i++)
        recorder->buffers[i] = g_byte_array_sized_new(BUFFER_BYTES);
    recorder->block.id = last_block;
    recorder->cause.detail = g_string_new(NULL);
    broker->record = on_event;
}

bool history_is_synced(const Broker *broker)
{
    return broker->recorder == NULL ||
           commit_id_is_synced(broker->commits, broker->recorder->block.id);
}
