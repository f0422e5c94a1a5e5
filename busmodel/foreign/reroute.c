#include "busmodel/foreign/reroute.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/high_water_marks.h"
#include "busmodel/foreign/remote_subscriptions.h"

/* Enough of an incarnation's token to tell it from the others. */
enum { TOKEN_PREFIX = 13 };

static bool needs_its_link(const TransmissionQueue *xmitq)
{
    const BrokerProfile *profile = xmitq->first_hop->profile;
    bool once_only = profile->link_protocol || profile->duplicate_property != NULL;
    return xmitq->doubt == DOUBT_LINK && once_only && !xmitq->first_hop->forgotten &&
           queue_depth(xmitq->queue) > 0;
}

static uint64_t count_needing_link(const ForeignBus *foreign)
{
    g_autoptr(GPtrArray) xmitqs = engines_xmitqs(foreign);
    uint64_t count = 0;
    for (guint i = 0; i < xmitqs->len; i++) {
        const TransmissionQueue *xmitq = xmitqs->pdata[i];
        count += needs_its_link(xmitq) ? queue_depth(xmitq->queue) : 0;
    }
    return count;
}

static bool link_has_work_left(const ForeignBus *foreign)
{
    return count_needing_link(foreign) > 0 || remote_subscriptions_keep_link(foreign);
}

static void set_former(ForeignBus *foreign, Definition *former)
{
    if (former == foreign->former)
        return;
    g_autofree char *key = bus_record_key(foreign->bus, foreign->name);
    broker_put_record(foreign->bus->broker, RECORD_FORMER, key,
                      former ? definition_to_json(former) : NULL);
    g_clear_pointer(&foreign->former, definition_unref);
    foreign->former = former ? definition_ref(former) : NULL;
}

static void choose_link(ForeignBus *foreign)
{
    const Definition *definition = foreign_link_definition(foreign);
    foreign->profile = profile_of(definition);
    foreign->mode = foreign_mode_of(foreign->bus->broker->topology, definition);
    engines_update(foreign);
}

void reroute_define(ForeignBus *foreign, Definition *definition)
{
    Broker *broker = foreign->bus->broker;
    Definition *before = foreign->definition;

    if (definition_text(definition, "next_hop") == NULL) {
        set_former(foreign, NULL);
    } else if (before == NULL) {
        g_autofree char *key = bus_record_key(foreign->bus, foreign->name);
        json_t *record = broker_record(broker, RECORD_FORMER, key);
        foreign->former = record ? definition_from_json(record, NULL) : NULL;
    } else if (definition_text(before, "next_hop") == NULL) {
        broker->reroutings += g_hash_table_size(foreign->xmitqs) > 0;
        if (foreign->mode != FOREIGN_IN_PROCESS && link_has_work_left(foreign))
            set_former(foreign, before);
    }
    foreign->definition = definition_ref(definition);
    g_clear_pointer(&before, definition_unref);
    choose_link(foreign);
}

bool reroute_release(ForeignBus *foreign)
{
    if (foreign->former == NULL || link_has_work_left(foreign))
        return false;
    set_former(foreign, NULL);
    choose_link(foreign);
    foreign->bus->broker->generation++;
    return true;
}

bool reroute_is_due(const TransmissionQueue *xmitq)
{
    const ForeignBus *hop = xmitq->first_hop, *named = hop->cluster ? hop->cluster : hop;

    if (named->next_hop == NULL)
        return hop->forgotten;
    /* What a cluster has given to its engines is older. */
    for (guint i = 0; i < hop->engines->len; i++) {
        const TransmissionQueue *own = g_hash_table_lookup(engine_at(hop, i)->xmitqs, xmitq->key);
        if (own != NULL && queue_depth(own->queue) > 0)
            return false;
    }
    return named->former == NULL || !needs_its_link(xmitq);
}

uint64_t reroute_count_waiting(const ForeignBus *foreign)
{
    return foreign->former && foreign->next_hop ? count_needing_link(foreign) : 0;
}

void reroute_give_up(ForeignBus *foreign)
{
    g_autoptr(GPtrArray) xmitqs = engines_xmitqs(foreign);
    for (guint i = 0; i < xmitqs->len; i++)
        if (needs_its_link(xmitqs->pdata[i]))
            xmitq_set_doubt(xmitqs->pdata[i], DOUBT_STAMPS);
}

static json_t *stamps_of(const Message *message)
{
    const char *text = message->envelope[ENVELOPE_REROUTED];
    json_t *stamps = text ? json_loads(text, 0, NULL) : NULL;
    if (json_is_array(stamps))
        return stamps;
    json_decref(stamps);
    return json_array();
}

/* The senders that can have sent the entry: for each incarnation, the number in its tokens stays
 * below the one given. That leaves out this process from now on. If the link becomes direct again,
 * the marks that it then leaves say nothing about this message. */
static json_t *possible_senders(const Broker *broker, uint64_t entry)
{
    g_autoptr(GPtrArray) tokens = broker_incarnations_knowing(broker, entry);
    json_t *senders = json_object();

    for (guint i = 0; i < tokens->len; i++) {
        g_autofree char *prefix = g_strndup(tokens->pdata[i], TOKEN_PREFIX);
        bool current = strcmp(tokens->pdata[i], broker->incarnation) == 0;
        json_object_set_new(senders, prefix,
                            json_integer(current ? broker->reroutings : UINT32_MAX));
    }
    return senders;
}

void reroute_stamp(const TransmissionQueue *xmitq, uint64_t entry, const char *stable_id,
                   Message *copy)
{
    const Bus *bus = xmitq->first_hop->bus;
    json_auto_t *stamps = stamps_of(copy);

    json_array_append_new(
        stamps, json_pack("{ss ss ss sI so ss}", "address", xmitq->address, "from", bus->name, "to",
                          xmitq->first_hop->name, "id", (json_int_t)entry, "runs",
                          possible_senders(bus->broker, entry), "stable_id", stable_id));
    g_autofree char *text = json_dumps(stamps, JSON_COMPACT);
    message_envelope_set(copy, ENVELOPE_REROUTED, text);
}

static bool names_sender(const json_t *senders, const char *token)
{
    if (token == NULL)
        return false;
    g_autofree char *prefix = g_strndup(token, TOKEN_PREFIX);
    const char *dot = strchr(token, '.');
    return (dot ? g_ascii_strtoll(dot + 1, NULL, 10) : 0) <
           json_integer_value(json_object_get(senders, prefix));
}

static bool is_marked(const Bus *bus, const char *sender, const char *address, int level,
                      json_t *stamp)
{
    const char *stamped, *from, *to;
    json_int_t id;
    json_t *senders;
    if (json_unpack(stamp, "{ss ss ss sI so}", "address", &stamped, "from", &from, "to", &to, "id",
                    &id, "runs", &senders) != 0 ||
        strcmp(to, bus->name) != 0 || strcmp(stamped, address) != 0)
        return false;

    g_autofree char *key = marks_key(bus, from, address);
    HighWaterMarks *in_use = marks_in_use(bus->broker, key);
    /* Not the link that brings this message, which is in use by the caller. */
    if (in_use != NULL && strcmp(from, sender) != 0 && names_sender(senders, in_use->sender))
        in_use->evict(in_use, "its messages now come by another route");
    HighWaterMark mark = marks_read(bus->broker, key, level);
    return names_sender(senders, mark.incarnation) && (uint64_t)id <= mark.id;
}

bool reroute_has_arrived(const Bus *bus, const char *sender, const char *address,
                         const Message *message)
{
    json_auto_t *stamps = stamps_of(message);
    size_t i;
    json_t *stamp;
    json_array_foreach (stamps, i, stamp)
        if (is_marked(bus, sender, address, message_level(message), stamp))
            return true;
    return false;
}

char *reroute_stable_id(const Message *message, const char *foreign_bus)
{
    if (message->envelope[ENVELOPE_REROUTED] == NULL)
        return NULL;
    json_auto_t *stamps = stamps_of(message);
    size_t i;
    json_t *stamp;
    json_array_foreach (stamps, i, stamp)
        if (g_strcmp0(json_string_value(json_object_get(stamp, "to")), foreign_bus) == 0)
            return g_strdup(json_string_value(json_object_get(stamp, "stable_id")));
    return NULL;
}
