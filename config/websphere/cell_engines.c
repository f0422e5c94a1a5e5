/* What a cell's messaging engines add to its buses: queue points, and links to IBM MQ. */
#include "busmodel/base/host_port.h"
#include "config/websphere/cell.h"

enum { MQ_AMQP_PORT = 5672 };

/* The points of one destination, one on each engine that holds a part of it. */
typedef struct {
    Definition *definition;
    FilePosition position; /* Of the first. */
    unsigned count, closed;
    int64_t depth;
} Points;

static const char *bus_of(const Importer *importer, const Element *engine)
{
    const char *bus = element_value(engine, "busName");
    return bus == NULL && importer->buses->len == 1 ? importer->buses->pdata[0] : bus;
}

/* The point's own threshold, else its engine's, else the bus's, which the destination has now. */
static int64_t depth_of(Importer *importer, const Element *engine, const Element *point,
                        const Definition *definition)
{
    XmlSetting threshold = importer_get(importer, point, "highMessageThreshold");
    if (threshold.text == NULL)
        threshold = importer_get(importer, engine, "highMessageThreshold");
    g_autoptr(Definition) trial = definition_copy(definition);
    importer_set(importer, trial, "max_depth", threshold);
    return json_integer_value(json_object_get(trial->attributes, "max_depth"));
}

static void add_point(Importer *importer, const Element *engine, const Element *point,
                      GHashTable *all)
{
    const char *bus = bus_of(importer, engine), *identifier = element_value(point, "identifier");
    const char *end = identifier ? strrchr(identifier, '@') : NULL;
    g_autofree char *name = end ? g_strndup(identifier, (size_t)(end - identifier)) : g_strdup("");
    Definition *found =
        bus ? topology_find(importer->topology, DEFINITION_QUEUE, bus, NULL, name) : NULL;
    bool mediates = cell_has_type(point, "SIBMediationLocalizationPoint");
    if (g_str_has_prefix(name, SYSTEM_EXCEPTION_DESTINATION))
        return;
    if (mediates || found == NULL || found->origin != ORIGIN_FILE) {
        IMPORTER_NOTE(importer, point->position, "%s point %s is not carried over%s",
                      mediates ? "mediation" : "queue",
                      importer_quote(importer, identifier ? identifier : ""),
                      mediates ? "" : ": its destination is unknown");
        return;
    }
    Points *points = g_hash_table_lookup(all, found);
    if (points == NULL) {
        points =
            g_memdup2(&(Points){.definition = found, .position = point->position}, sizeof *points);
        g_hash_table_insert(all, found, points);
    }
    /* A queue's points share its messages, whereas each publication point may get them all. */
    int64_t depth = depth_of(importer, engine, point, found);
    points->depth = found->kind == DEFINITION_QUEUE
                        ? points->depth + MIN(depth, INT64_MAX - points->depth)
                        : MAX(points->depth, depth);
    points->count++;
    points->closed += setting_is(importer_get(importer, point, "sendAllowed"), "false");
}

static void apply_points(Importer *importer, const Points *points)
{
    Definition *definition = points->definition;
    if (points->depth > 0)
        json_object_set_new(definition->attributes, "max_depth", json_integer(points->depth));
    if (points->closed == points->count)
        importer_set_text(importer, definition, "send_allowed", "false");
    g_autofree char *subject = definition_describe(definition);
    if (points->count > 1 && definition->kind == DEFINITION_QUEUE)
        IMPORTER_NOTE(
            importer, points->position,
            "%s has %u queue points, and becomes one queue with the sum of their thresholds",
            subject, points->count);
    if (points->closed > 0 && points->closed < points->count)
        IMPORTER_NOTE(importer, points->position,
                      "%s stays open, though %u of its points refuse sends", subject,
                      points->closed);
}

/* The engine's side of a foreign bus's virtual link; or NULL. */
static const Element *find_mq_link(const Importer *importer, const GPtrArray *engines,
                                   const char *bus, const Element *link)
{
    const char *uuid = element_value(link, "uuid");
    const char *name = element_value(element_child(link, "linkRef"), "name");
    for (guint i = 0; i < engines->len; i++) {
        if (g_strcmp0(bus_of(importer, engines->pdata[i]), bus) != 0)
            continue;
        guint at = 0;
        for (const Element *mq = NULL; (mq = element_next(engines->pdata[i], "mqLink", &at));)
            if ((uuid && g_strcmp0(element_value(mq, "targetUuid"), uuid) == 0) ||
                (name && g_strcmp0(element_value(mq, "name"), name) == 0))
                return mq;
    }
    return NULL;
}

static bool is_next_hop(const Topology *topology, const Definition *foreign)
{
    EACH_VALUE (Definition, other, topology->definitions)
        if (strcmp(other->bus, foreign->bus) == 0 &&
            g_strcmp0(definition_text(other, "next_hop"), foreign->name) == 0)
            return true;
    return false;
}

/* The queue manager's host, which a list of connection names gives as HOST(PORT),…; or NULL. */
static char *host_of(const Element *channel)
{
    const char *host = element_value(channel, "hostName");
    if (host == NULL || *host == '\0')
        host = element_value(channel, "connameList");
    return host && *host ? g_strstrip(g_strndup(host, strcspn(host, "(,"))) : NULL;
}

static void import_mq_link(Importer *importer, const GPtrArray *engines, Definition *foreign)
{
    const Element *link = element_child(importer_source(importer, foreign), "virtualLink");
    if (!cell_has_type(link, "SIBVirtualMQLink"))
        return;
    const Element *mq = find_mq_link(importer, engines, foreign->bus, link);
    const Element *profile = element_child(mq, "brokerProfile");
    g_autofree char *subject = definition_describe(foreign);
    g_auto(HostPort) address = {host_of(element_child(mq, "senderChannel")), .port = MQ_AMQP_PORT};
    if (profile)
        IMPORTER_NOTE(importer, profile->position,
                      "the publish/subscribe bridge of %s is not carried over", subject);
    g_autofree char *authority = address.host ? host_port_format(&address) : NULL;
    g_autofree char *url = g_strconcat("amqp://", authority, NULL);
    json_auto_t *urls = attribute_parse(attribute_find("url"), url, NULL);
    /* Only the connector passes messages on to a further bus. */
    if (urls == NULL || is_next_hop(importer->topology, foreign)) {
        IMPORTER_NOTE(
            importer, link->position,
            "the IBM MQ link to %s is not carried over: it has kind jms, and waits for the JMS "
            "connector; give it kind ibm-mq and a url to use the queue manager's AMQP channel",
            subject);
        return;
    }
    importer_set_text(importer, foreign, "kind", "ibm-mq");
    json_object_set(foreign->attributes, "url", urls);
    IMPORTER_NOTE(importer, mq->position,
                  "the IBM MQ link to %s now uses the queue manager's AMQP channel: start one, "
                  "check its port "
                  "and login, and add a pull for each queue that its receiver channel fed",
                  subject);
}

void cell_import_engines(Importer *importer, const GPtrArray *engines)
{
    g_autoptr(GHashTable) all = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    EACH_VALUE (Definition, definition, importer->topology->definitions)
        if (definition->kind == DEFINITION_FOREIGN_BUS)
            import_mq_link(importer, engines, definition);
    for (guint i = 0; i < engines->len; i++) {
        const Element *engine = engines->pdata[i];
        guint at = 0;
        for (const Element *point = NULL;
             (point = element_next(engine, "localizationPoints", &at));)
            add_point(importer, engine, point, all);
        element_value(engine, "name");
        element_value(engine, "busName");
        element_value(engine, "highMessageThreshold");
        importer_note_unused(importer, engine, "a messaging engine", NO_COUNTERPART);
    }
    EACH_VALUE (Points, points, all)
        apply_points(importer, points);
}
