#include "busmodel/queue/segment_builder.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/spool.h"
#include "busmodel/queue/outcome.h"

/* A segment ref's summary has an item for each slot with something to say: the slot, these flags,
 * then the flagged fields in this order, little-endian. */
enum {
    SUMMARY_EXPIRES = 1,     /* 4 bytes. */
    SUMMARY_CORRELATION = 2, /* 4 bytes. */
    SUMMARY_DELAYED = 4,     /* 8 bytes. */
    SUMMARY_SPILLED = 8,     /* Not durable: stored only to save memory. */
    SUMMARY_SIZE = 16,       /* 4 bytes. It holds for the later slots too; format 1 has none. */
    SUMMARY_BODY = 32,       /* 8 bytes: the id of a spooled body. */
};

static bool in_open_batch(const Broker *broker, const QueueTail *tail)
{
    return commit_id_is_open(broker->commits, ENTRY_SEGMENT(tail->last_id));
}

/* The first queue's last segment, if the message fits and would not overtake on another queue. */
static Segment *segment_to_join(Queue *const *queues, size_t count, const Message *message)
{
    const Broker *broker = queues[0]->bus->broker;
    const QueueTail *tail = queue_tail(queues[0], message_level(message));
    if (!in_open_batch(broker, tail) || tail->segment_index == 0)
        return NULL;
    Segment *segment = broker_batch(broker)->segments->pdata[tail->segment_index - 1];
    /* One with a spooled body is alone, so that its segment stands for that body. */
    if (message->body != NULL || segment->messages[0]->body != NULL ||
        segment->count == SEGMENT_SLOTS || segment->bytes + message->size > SEGMENT_BYTES)
        return NULL;
    for (size_t i = 1; i < count; i++)
        if (ENTRY_SEGMENT(queue_tail(queues[i], message_level(message))->last_id) > segment->id)
            return NULL;
    return segment;
}

Segment *segment_add_message(Queue *const *queues, size_t count, Message *message)
{
    Broker *broker = queues[0]->bus->broker;
    Segment *segment = segment_to_join(queues, count, message);
    if (segment == NULL) {
        segment = g_new(Segment, 1);
        *segment = (Segment){.id = broker_take_id(broker)};
        g_ptr_array_add(broker_batch(broker)->segments, segment);
        queue_tail(queues[0], message_level(message))->segment_index =
            broker_batch(broker)->segments->len;
    }
    if (message->body != NULL)
        spool_write(message->body);
    segment->messages[segment->count++] = message_ref(message);
    segment->bytes += message->size;
    broker_batch(broker)->bytes += message->size + sizeof(Message);
    uint32_t index = queue_tail(queues[0], message_level(message))->segment_index;
    for (size_t i = 1; i < count; i++)
        queue_tail(queues[i], message_level(message))->segment_index = index;
    return segment;
}

static void put_little_endian(GByteArray *out, uint64_t number, size_t width)
{
    number = GUINT64_TO_LE(number);
    g_byte_array_append(out, (const uint8_t *)&number, (guint)width);
}

static void summarise(SegmentRef *ref, QueueTail *tail, unsigned slot, const Entry *entry,
                      uint32_t expires, const Message *message)
{
    uint32_t size = (uint32_t)message_size(message);
    uint8_t flags =
        (expires ? SUMMARY_EXPIRES : 0) | (entry->correlation ? SUMMARY_CORRELATION : 0) |
        (entry->state == ENTRY_DELAYED ? SUMMARY_DELAYED : 0) |
        (message->durable ? 0 : SUMMARY_SPILLED) | (size != tail->last_size ? SUMMARY_SIZE : 0) |
        (message->body ? SUMMARY_BODY : 0);
    tail->last_size = size;
    if (flags == 0)
        return;
    if (ref->summary == NULL)
        ref->summary = g_byte_array_new();
    g_byte_array_append(ref->summary, (uint8_t[]){(uint8_t)slot, flags}, 2);
    if (flags & SUMMARY_EXPIRES)
        put_little_endian(ref->summary, expires, 4);
    if (flags & SUMMARY_CORRELATION)
        put_little_endian(ref->summary, entry->correlation, 4);
    if (flags & SUMMARY_DELAYED)
        put_little_endian(ref->summary, (uint64_t)message->deliver_at, 8);
    if (flags & SUMMARY_SIZE)
        put_little_endian(ref->summary, size, 4);
    if (flags & SUMMARY_BODY)
        put_little_endian(ref->summary, message->body->id, 8);
}

uint64_t segment_add_ref(Queue *queue, const Segment *segment, const Entry *entry,
                         const Message *message)
{
    GArray *refs = broker_batch(queue->bus->broker)->refs;
    QueueTail *tail = queue_tail(queue, entry->priority);
    if (ENTRY_SEGMENT(tail->last_id) != segment->id) {
        SegmentRef ref = {.segment = segment->id,
                          .queue = queue->id,
                          .arrived = entry->arrived,
                          .priority = entry->priority};
        g_array_append_val(refs, ref);
        tail->ref_index = refs->len;
        tail->last_size = 0;
    }
    SegmentRef *ref = &g_array_index(refs, SegmentRef, tail->ref_index - 1);
    unsigned slot = segment->count - 1;
    ref->slots |= UINT64_C(1) << slot;
    summarise(ref, tail, slot, entry, expiry_second(message), message);
    if (message->body != NULL)
        spool_add_entry(message->body, segment->id);
    return ENTRY_ID(segment->id, slot);
}

SegmentRef segment_make_ref(const Queue *queue, const Segment *segment, uint64_t slots)
{
    SegmentRef ref = {.segment = segment->id,
                      .queue = queue->id,
                      .slots = slots,
                      .arrived = (uint32_t)(queue->bus->broker->now / 1000),
                      .priority = message_level(segment->messages[__builtin_ctzll(slots)])};
    for (QueueTail tail = {0}; slots != 0; slots &= slots - 1) {
        unsigned slot = (unsigned)__builtin_ctzll(slots);
        summarise(&ref, &tail, slot, &(Entry){.state = ENTRY_READY}, 0, segment->messages[slot]);
    }
    return ref;
}

/* Unstored entries number themselves within a segment id that the store never sees. */
uint64_t segment_memory_id(Queue *queue, uint8_t priority)
{
    Broker *broker = queue->bus->broker;
    QueueTail *tail = queue_tail(queue, priority);
    if (in_open_batch(broker, tail) && tail->segment_index == 0 &&
        ENTRY_SLOT(tail->last_id + 1) != 0)
        return tail->last_id + 1;
    tail->segment_index = 0;
    return ENTRY_ID(broker_take_id(broker), 0);
}

typedef struct {
    uint8_t flags;
    uint64_t expires, correlation, deliver_at, size, body;
} SlotSummary;

static bool take_little_endian(Bytes *input, bool present, size_t width, uint64_t *number)
{
    if (!present)
        return true;
    if (input->size < width)
        return false;
    memcpy(number, input->data, width);
    *number = GUINT64_FROM_LE(*number);
    *input = (Bytes){input->data + width, input->size - width};
    return true;
}

/* Reads the item for `slot`, passing over those of slots that have left. `summary` is the
 * result for the slot before. */
static bool read_summary(Bytes *input, unsigned slot, SlotSummary *summary)
{
    *summary = (SlotSummary){.size = summary->size};
    while (input->size >= 2 && input->data[0] <= slot) {
        bool wanted = input->data[0] == slot;
        SlotSummary item = {.flags = input->data[1]};
        *input = (Bytes){input->data + 2, input->size - 2};
        if (!take_little_endian(input, item.flags & SUMMARY_EXPIRES, 4, &item.expires) ||
            !take_little_endian(input, item.flags & SUMMARY_CORRELATION, 4, &item.correlation) ||
            !take_little_endian(input, item.flags & SUMMARY_DELAYED, 8, &item.deliver_at) ||
            !take_little_endian(input, item.flags & SUMMARY_SIZE, 4, &summary->size) ||
            !take_little_endian(input, item.flags & SUMMARY_BODY, 8, &item.body))
            return false;
        item.size = summary->size;
        if (wanted)
            *summary = item;
    }
    return true;
}

bool broker_restore_ref(Broker *broker, const SegmentRef *ref, GError **error)
{
    Queue *queue = broker_queue(broker, ref->queue);
    bool sound =
        ref->priority < PRIORITY_LEVELS && commit_id_is_synced(broker->commits, ref->segment) &&
        (queue == NULL || ENTRY_SEGMENT(queue_tail(queue, ref->priority)->last_id) < ref->segment);
    Bytes items = ref->summary ? (Bytes){ref->summary->data, ref->summary->len} : (Bytes){0};
    SlotSummary summary = {0};

    for (uint64_t slots = ref->slots; sound && slots != 0; slots &= slots - 1) {
        unsigned slot = (unsigned)__builtin_ctzll(slots);
        if (!(sound = read_summary(&items, slot, &summary)))
            break;
        /* A queue without a record was temporary. */
        if (queue == NULL || (summary.flags & SUMMARY_SPILLED)) {
            EntryChange removal = {ENTRY_ID(ref->segment, slot), ref->queue, 1};
            g_array_append_val(broker_batch(broker)->removals, removal);
            continue;
        }
        Body *body = summary.body ? spool_find(broker->spool, summary.body) : NULL;
        if (body != NULL)
            spool_add_entry(body, ref->segment);
        bool delayed = (int64_t)summary.deliver_at > broker->now;
        Entry entry = {.id = ENTRY_ID(ref->segment, slot),
                       .arrived = ref->arrived,
                       .size = (uint32_t)summary.size,
                       .correlation = summary.correlation & CORRELATION_MASK,
                       .priority = ref->priority,
                       .state = delayed ? ENTRY_DELAYED : ENTRY_READY,
                       .stored = true};
        queue_append(queue, &entry, (uint32_t)summary.expires, (int64_t)summary.deliver_at);
        queue_tail(queue, ref->priority)->shown_below = entry.id + 1;
    }
    return sound || bus_fail(error, BUS_ERROR_SYSTEM,
                             "the index of segment %" G_GUINT64_FORMAT " is damaged", ref->segment);
}

bool segment_ref_lacks_sizes(const SegmentRef *ref)
{
    return ref->summary == NULL || ref->summary->len < 2 || !(ref->summary->data[1] & SUMMARY_SIZE);
}

void broker_restore_sizes(Broker *broker, const SegmentRef *ref,
                          Message *const messages[SEGMENT_SLOTS])
{
    Queue *queue = broker_queue(broker, ref->queue);
    SegmentRef sized = *ref;
    sized.summary = NULL;
    QueueTail tail = {0};
    for (uint64_t slots = ref->slots; queue != NULL && slots != 0; slots &= slots - 1) {
        unsigned slot = (unsigned)__builtin_ctzll(slots);
        Entry *entry = queue_find_at(queue, ref->priority, ENTRY_ID(ref->segment, slot));
        if (entry == NULL || messages[slot] == NULL)
            continue;
        prioq_set_size(&queue->entries, entry, (uint32_t)message_size(messages[slot]));
        summarise(&sized, &tail, slot, entry, prioq_expires(entry), messages[slot]);
    }
    if (sized.summary != NULL)
        g_array_append_val(broker_batch(broker)->refs, sized);
}

void broker_restore_failures(Broker *broker, const EntryChange *change)
{
    Queue *queue = broker_queue(broker, change->queue);
    Entry *entry = queue ? queue_find(queue, change->entry) : NULL;
    if (entry == NULL)
        return;
    entry_restore_deliveries(entry, change->failures);
    queue_delay_retry(queue, &queue->policy, entry);
}
