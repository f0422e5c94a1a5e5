#include "busmodel/paging/assembly.h"
#include "busmodel/bus/state.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/message/wire_stream.h"
#include "busmodel/paging/budget.h"
#include "busmodel/paging/spool.h"

enum {
    CHUNK_BYTES_MIN = 16 << 10
}; /* Under memory pressure, a chunk is written from this size on. */

typedef struct LargeAssembly {
    WireStream *check;
    uint64_t section, section_start; /* The descriptor of the last to begin, and where it did. */
    uint64_t head_size;              /* UINT64_MAX until the body begins. */
    GError *fault;
    bool durable;
    uint8_t *chunk; /* Being filled; or NULL. */
    size_t chunk_size;
} LargeAssembly;

static const char *on_section(void *context, uint64_t position, const WireValue *value)
{
    LargeAssembly *large = context;
    if (!message_check_section(value, large->section, position, &large->fault))
        return large->fault->message;
    large->section = value->descriptor;
    large->section_start = position;
    if (value->descriptor >= AMQP_DATA)
        large->head_size = MIN(large->head_size, position);
    return NULL;
}

static void note_fault(LargeAssembly *large, const char *fault)
{
    if (fault != NULL && large->fault == NULL)
        bus_fail(&large->fault, BUS_ERROR_MALFORMED,
                 "malformed message: from byte %" G_GUINT64_FORMAT " on, it has %s",
                 large->section_start, fault);
}

static void check(LargeAssembly *large, Bytes more)
{
    if (large->fault == NULL)
        note_fault(large, wire_stream_add(large->check, more));
}

/* Bytes in memory, which the budget counts as arriving. */
static size_t buffered(const Assembly *assembly)
{
    return (assembly->partial ? assembly->partial->size : 0) +
           (assembly->large ? assembly->large->chunk_size : 0);
}

static void end_chunk(Assembly *assembly, Broker *broker)
{
    LargeAssembly *large = assembly->large;
    Body *body = assembly->partial->body;
    spool_append(body, chunk_new(g_realloc(g_steal_pointer(&large->chunk), large->chunk_size),
                                 large->chunk_size));
    broker->budget->open_chunks -= large->chunk_size;
    large->chunk_size = 0;
    if (large->durable || budget_must_spill(broker->budget))
        spool_write(body);
}

static void add_to_body(Assembly *assembly, Broker *broker, Bytes more)
{
    LargeAssembly *large = assembly->large;
    while (more.size > 0) {
        size_t size = MIN(more.size, LARGE_MESSAGE - large->chunk_size);
        if (large->chunk == NULL)
            large->chunk = g_malloc(LARGE_MESSAGE);
        memcpy(large->chunk + large->chunk_size, more.data, size);
        broker->budget->open_chunks += size;
        more = (Bytes){more.data + size, more.size - size};
        if ((large->chunk_size += size) == LARGE_MESSAGE)
            end_chunk(assembly, broker);
    }
    if (large->chunk_size >= CHUNK_BYTES_MIN && budget_arrivals_compete(broker->budget))
        end_chunk(assembly, broker);
}

/* Cuts what has come so far into the head and the start of the body, once the head is whole. */
static void begin_body(Assembly *assembly, Broker *broker)
{
    LargeAssembly *large = assembly->large;
    if (large->fault == NULL && MIN(large->head_size, assembly->size) > HEAD_BYTES_MAX)
        bus_fail(&large->fault, BUS_ERROR_LIMIT,
                 "the message's annotations and properties take more than 1 MiB");
    uint64_t kept = large->fault ? 0 : large->head_size;
    if (kept == UINT64_MAX || kept + PREVIEW_BYTES >= assembly->size)
        return;

    g_autoptr(Message) whole = assembly->partial;
    kept += PREVIEW_BYTES;
    assembly->partial = message_append(NULL, (Bytes){whole->data, kept}, true);
    assembly->partial->body = spool_begin(broker->spool);
    large->durable =
        large->fault != NULL ||
        !message_scan(assembly->partial, broker->now, NESTING_TRUSTED, &large->fault) ||
        assembly->partial->durable;
    add_to_body(assembly, broker, (Bytes){whole->data + kept, whole->size - kept});
}

static void add(Assembly *assembly, Broker *broker, Bytes more)
{
    assembly->size += more.size;
    if (assembly->large != NULL)
        check(assembly->large, more);
    if (assembly->partial != NULL && assembly->partial->body != NULL) {
        add_to_body(assembly, broker, more);
        return;
    }
    assembly->partial = message_append(assembly->partial, more, false);
    if (assembly->large == NULL && !assembly->keeps_whole && assembly->size > LARGE_MESSAGE) {
        LargeAssembly *large = assembly->large = g_new(LargeAssembly, 1);
        *large = (LargeAssembly){
            .check = wire_stream_new((int)broker->limits.nesting, on_section, large),
            .head_size = UINT64_MAX};
        check(large, (Bytes){assembly->partial->data, assembly->partial->size});
    }
    if (assembly->large != NULL)
        begin_body(assembly, broker);
}

void assembly_add(Assembly *assembly, Broker *broker, Bytes more)
{
    size_t before = buffered(assembly);
    add(assembly, broker, more);
    broker->budget->arriving += buffered(assembly) - before;
}

void assembly_clear(Assembly *assembly, Broker *broker)
{
    LargeAssembly *large = assembly->large;
    broker->budget->arriving -= buffered(assembly);
    message_unref(assembly->partial);
    if (large != NULL) {
        wire_stream_free(large->check);
        g_clear_error(&large->fault);
        broker->budget->open_chunks -= large->chunk_size;
        g_free(large->chunk);
        g_free(large);
    }
    *assembly = (Assembly){.keeps_whole = assembly->keeps_whole};
}

/* Returns the message unscanned, and leaves the assembly empty. */
static Message *take_bytes(Assembly *assembly, Broker *broker, Bytes last, GError **error)
{
    if (assembly->large == NULL && (assembly->keeps_whole || last.size <= LARGE_MESSAGE)) {
        broker->budget->arriving -= buffered(assembly);
        assembly->size = 0;
        return message_append(g_steal_pointer(&assembly->partial), last, true);
    }
    assembly_add(assembly, broker, last);
    LargeAssembly *large = assembly->large;
    broker->budget->arriving -= buffered(assembly);
    if (large->chunk != NULL)
        end_chunk(assembly, broker);
    if (large->fault == NULL)
        note_fault(large, wire_stream_end(large->check));
    if (large->fault != NULL)
        g_propagate_error(error, g_steal_pointer(&large->fault));
    Message *message = g_steal_pointer(&assembly->partial);
    assembly_clear(assembly, broker);
    return message;
}

Message *assembly_finish(Assembly *assembly, Broker *broker, Bytes last, GError **error)
{
    GError *fault = NULL;
    g_autoptr(Message) message = take_bytes(assembly, broker, last, &fault);
    if (fault == NULL && message_scan(message, broker->now, (int)broker->limits.nesting, &fault))
        return g_steal_pointer(&message);
    g_propagate_error(error, fault);
    return message_wrapping((Bytes){message->data, message->size}, message->body, broker->now);
}

Message *assembly_spool(Broker *broker, Message *whole)
{
    if (whole->body != NULL || whole->size <= 2 * LARGE_MESSAGE ||
        !budget_may_store(broker->budget, whole->size, NULL))
        return message_ref(whole);
    g_autoptr(GError) error = NULL;
    Assembly assembly = {0};
    for (size_t at = 0; at < whole->size; at += LARGE_MESSAGE)
        assembly_add(&assembly, broker,
                     (Bytes){whole->data + at, MIN(whole->size - at, LARGE_MESSAGE)});
    g_autoptr(Message) spooled = assembly_finish(&assembly, broker, (Bytes){0}, &error);
    if (error != NULL)
        return message_ref(whole);
    message_copy_envelope(spooled, whole);
    return g_steal_pointer(&spooled);
}
