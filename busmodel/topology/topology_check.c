/* Finds broken references, loops and contradictions. Every walk is bounded by CHAIN_LENGTH_MAX. */
#include "busmodel/base/host_port.h"
#include "busmodel/topology/attributes.h"
#include "busmodel/topology/profile.h"
#include "busmodel/topology/pull_route.h"
#include "busmodel/topology/topology_walk.h"

/* A search reads the whole topology, so only the first problems get one. */
enum { SEARCHES_MAX = 50 };

typedef struct {
    const Topology *topology;
    TopologyProblem *report;
    void *context;
    const Definition *subject; /* The one being checked. */
    GPtrArray *texts;          /* Freed after each subject. */
    int searches;
    bool failed;
} Check;

static const char *keep(Check *check, char *text)
{
    g_ptr_array_add(check->texts, text);
    return text;
}

static const char *quote(Check *check, const char *text)
{
    return keep(check, text_quote(text));
}

/* The message continues a sentence that starts with the subject. */
G_GNUC_PRINTF(4, 5)
static void problem(Check *check, const char *attribute, const char *hint, const char *format, ...)
{
    g_autofree char *subject = definition_describe(check->subject);
    g_autoptr(GString) message = g_string_new(subject);
    g_string_append_c(message, ' ');
    va_list arguments;
    va_start(arguments, format);
    g_string_append_vprintf(message, format, arguments);
    va_end(arguments);
    check->failed = true;
    if (check->report)
        check->report(check->context, check->subject, attribute, message->str, hint);
}

static bool has(const Check *check, const char *attribute)
{
    const json_t *value = json_object_get(check->subject->attributes, attribute);
    return value && !json_is_false(value) && !(json_is_array(value) && !json_array_size(value));
}

/* Looks among the definitions of these kinds, on `bus` or, if it is NULL, anywhere. */
static const char *similar(Check *check, unsigned kinds, const char *bus, const char *name)
{
    if (check->searches++ >= SEARCHES_MAX)
        return NULL;
    Suggestion suggestion = {.wanted = name};
    EACH_VALUE (Definition, other, check->topology->definitions)
        if ((kinds & KIND_BIT(other->kind)) && other != check->subject &&
            (bus == NULL || strcmp(other->bus, bus) == 0))
            suggestion_offer(&suggestion, other->name);
    return keep(check, suggestion_hint(&suggestion));
}

static void unknown_foreign_bus(Check *check, const char *attribute, const char *name)
{
    const char *hint = similar(check, KIND_BIT(DEFINITION_FOREIGN_BUS), check->subject->bus, name);
    problem(check, attribute, hint ? hint : "a bus needs a foreign_buses entry to send to another",
            "names unknown foreign bus %s", quote(check, name));
}

static void check_reference(Check *check, const char *attribute, Reference reference,
                            const char *target_bus, const char *name)
{
    if (reference.bus == NULL && reference.foreign == NULL) {
        unknown_foreign_bus(check, attribute, target_bus);
    } else if (reference.bus && reference.found == NULL) {
        unsigned kinds = KIND_BIT(DEFINITION_QUEUE) | KIND_BIT(DEFINITION_TOPIC_SPACE) |
                         KIND_BIT(DEFINITION_ALIAS);
        const char *hint = similar(check, kinds, reference.bus, name);
        problem(check, attribute, hint, "%s unknown destination %s%s%s",
                strcmp(attribute, "target") == 0 ? "targets" : "names", quote(check, name),
                reference.foreign ? " on bus " : "",
                reference.foreign ? quote(check, reference.bus) : "");
    }
}

/* The queue or topic space behind any aliases; NULL if it is outside this process or the chain is
 * bad. */
static const Definition *behind_aliases(const Check *check, const Definition *definition)
{
    for (int steps = 0; definition && definition->kind == DEFINITION_ALIAS; steps++) {
        if (steps == CHAIN_LENGTH_MAX)
            return NULL;
        definition = topology_refer_alias(check->topology, definition).found;
    }
    return definition;
}

typedef const Definition *Step(Check *check, const Definition *from);

/* Follows `step` from the subject. A loop further on is left for its own members to report. */
static const Definition *check_chain(Check *check, const char *attribute, Step *step)
{
    const Definition *chain[CHAIN_LENGTH_MAX + 1] = {check->subject};
    for (int length = 1; length <= CHAIN_LENGTH_MAX; length++) {
        const Definition *next = chain[length] = step(check, chain[length - 1]);
        if (next == NULL)
            return chain[length - 1];
        if (next == check->subject) {
            g_autoptr(GString) names = g_string_new(quote(check, next->name));
            for (int i = 1; i <= length; i++) {
                g_string_append_printf(names, " -> %s", quote(check, chain[i]->name));
                if (strcmp(chain[i]->bus, chain[i - 1]->bus) != 0)
                    g_string_append_printf(names, " on bus %s", quote(check, chain[i]->bus));
            }
            problem(check, attribute, NULL, "is part of a loop: %s", names->str);
            return NULL;
        }
        for (int i = 1; i < length; i++)
            if (chain[i] == next)
                return NULL;
    }
    problem(check, attribute, NULL, "starts a loop, or a chain of more than %d steps",
            CHAIN_LENGTH_MAX);
    return NULL;
}

static const Definition *alias_step(Check *check, const Definition *alias)
{
    const Definition *target = topology_refer_alias(check->topology, alias).found;
    return target && target->kind == DEFINITION_ALIAS ? target : NULL;
}

static const Definition *hop_step(Check *check, const Definition *foreign_bus)
{
    return topology_next_step(check->topology, foreign_bus, check->subject->name);
}

static const Definition *routing_step(Check *check, const Definition *from)
{
    const json_t *path = json_object_get(from->attributes, "forward_routing_path");
    const char *last = json_string_value(json_array_get(path, json_array_size(path) - 1));
    g_auto(Address) address = {0};
    if (last == NULL)
        return from->kind == DEFINITION_ALIAS ? topology_refer_alias(check->topology, from).found
                                              : NULL;
    if (!address_parse(last, false, &address, NULL))
        return NULL;
    return topology_refer_address(check->topology, from->bus, &address).found;
}

static const Definition *pull_step(Check *check, const Definition *pull)
{
    return pull_next(check->topology, pull);
}

static void check_alias(Check *check)
{
    const char *target = definition_text(check->subject, "target");
    if (target == NULL)
        return;
    Reference reference = topology_refer_alias(check->topology, check->subject);
    check_reference(check, reference.bus ? "target" : "target_bus", reference,
                    definition_text(check->subject, "target_bus"), target);
    check_chain(check, "target", alias_step);
}

/* Returns the queue or topic space that the address reaches, if that is in this process. */
static const Definition *check_address(Check *check, const char *attribute, const char *text,
                                       bool topic_allowed)
{
    g_auto(Address) address = {0};
    if (text == NULL || !address_parse(text, false, &address, NULL))
        return NULL;
    const char *name = address_destination_name(&address);
    Reference reference = topology_refer_address(check->topology, check->subject->bus, &address);
    check_reference(check, attribute, reference, address.bus, name);

    const Definition *end = behind_aliases(check, reference.found);
    bool is_topic = address.prefix == PREFIX_TOPIC;
    if (is_topic && !topic_allowed)
        problem(check, attribute, NULL, "has a topic in its %s, where only the last may be one",
                attribute);
    else if (end && is_topic && end->kind == DEFINITION_QUEUE)
        problem(check, attribute, NULL, "uses queue %s as a topic space", quote(check, name));
    else if (end && !is_topic && end->kind == DEFINITION_TOPIC_SPACE)
        problem(check, attribute, "write topic://TOPIC?topicSpace=SPACE",
                "uses topic space %s as a queue", quote(check, name));
    return end;
}

static void check_mediations(Check *check)
{
    const json_t *rules = json_object_get(check->subject->attributes, "mediations");
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        const char *route_to = json_string_value(json_object_get(rule, "route_to"));
        check_address(check, "mediations", json_string_value(json_object_get(rule, "copy_to")),
                      true);
        check_address(check, "mediations", route_to, true);
        if (route_to != NULL && json_object_get(rule, "when") == NULL &&
            i + 1 < json_array_size(rules))
            problem(check, "mediations", "give it a 'when', or make it the last",
                    "routes every message away in mediation rule %zu, so the later rules never run",
                    i + 1);
    }
}

static void check_addresses(Check *check)
{
    const Definition *subject = check->subject;
    check_mediations(check);
    const char *exception = definition_text(subject, "exception_destination");
    if (check_address(check, "exception_destination", exception, true) == subject)
        problem(check, "exception_destination", NULL, "is its own exception destination");
    const char *expiry = definition_text(subject, "expiry_destination");
    if (check_address(check, "expiry_destination", expiry, true) == subject)
        problem(check, "expiry_destination", NULL, "is its own expiry destination");
    else if (expiry != NULL && g_str_has_prefix(expiry, "topic://"))
        problem(check, "expiry_destination", NULL, "needs a queue as its expiry destination");
    check_address(check, "to", definition_text(subject, "to"), true);

    const json_t *path = json_object_get(subject->attributes, "forward_routing_path");
    size_t length = json_array_size(path);
    for (size_t i = 0; i < length; i++)
        check_address(check, "forward_routing_path", json_string_value(json_array_get(path, i)),
                      i + 1 == length);
    if (length > 0)
        check_chain(check, "forward_routing_path", routing_step);
}

static void check_next_hop(Check *check, const char *next_hop)
{
    if (has(check, "url") || has(check, "inbound"))
        problem(check, "next_hop", "a bus is reached either directly or through another",
                "has both next_hop and %s", has(check, "url") ? "url" : "inbound");
    const Definition *hop = hop_step(check, check->subject);
    if (hop == NULL) {
        unknown_foreign_bus(check, "next_hop", next_hop);
        return;
    }
    if (!profile_of(hop)->link_protocol)
        problem(check, "next_hop", "only the kinds busbridge and jms pass messages on",
                "cannot be reached through %s, which is of kind %s", quote(check, next_hop),
                profile_of(hop)->name);
    const Definition *last = check_chain(check, "next_hop", hop_step);
    if (last && strcmp(last->name, check->subject->name) != 0 &&
        topology_linked_bus(check->topology, last))
        problem(check, "next_hop", NULL,
                "cannot be reached: bus %s has no foreign_buses entry for it",
                quote(check, last->name));
}

static void check_credentials(Check *check)
{
    static const struct {
        const char *attribute, *needs;
    } PAIRS[] = {
        {"user", "url"},
        {"virtual_host", "url"},
        {"password_file", "user"},
        {"certificate_file", "key_file"},
        {"key_file", "certificate_file"},
        {"proxy", "url"},
        {"proxy_user", "proxy"},
        {"proxy_user", "proxy_password_file"},
        {"proxy_password_file", "proxy_user"},
        {"proxy_ca_file", "proxy"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(PAIRS); i++)
        if (has(check, PAIRS[i].attribute) && !has(check, PAIRS[i].needs))
            problem(check, PAIRS[i].attribute, NULL, "has %s but no %s", PAIRS[i].attribute,
                    PAIRS[i].needs);

    g_auto(HostPort) proxy = {0};
    const char *proxy_url = definition_text(check->subject, "proxy");
    bool remote_proxy = proxy_url && host_port_parse_as(URL_HTTP, proxy_url, &proxy, NULL) &&
                        !host_port_is_loopback(&proxy);
    if (has(check, "proxy_password_file") && remote_proxy && !proxy.tls)
        problem(check, "proxy", "use https://",
                "would send its proxy's password over a network unencrypted");

    bool any_tls = false, any_exposed = false;
    const json_t *urls = json_object_get(check->subject->attributes, "url");
    for (size_t i = 0; i < json_array_size(urls); i++) {
        g_auto(HostPort) address = {0};
        if (host_port_parse_url(json_string_value(json_array_get(urls, i)), &address, NULL)) {
            any_tls |= address.tls;
            any_exposed |= !address.tls && (remote_proxy || !host_port_is_loopback(&address));
        }
    }
    const char *tls_file = has(check, "ca_file") ? "ca_file" : "certificate_file";
    if (has(check, tls_file) && !any_tls)
        problem(check, tls_file, "TLS needs a url that starts with amqps:// or wss://",
                "has %s but does not connect with TLS", tls_file);
    if (has(check, "password_file") && any_exposed)
        problem(check, "url", "use amqps:// or wss://",
                "would send its password over a network unencrypted");
}

static void check_foreign_bus(Check *check)
{
    const Definition *subject = check->subject;
    const BrokerProfile *profile = profile_of(subject);
    const char *next_hop = definition_text(subject, "next_hop");

    if (strcmp(subject->name, subject->bus) == 0) {
        problem(check, NULL, NULL, "has the name of its own bus");
    } else if (next_hop) {
        check_next_hop(check, next_hop);
    } else if (profile->connector) {
        if (has(check, "url"))
            problem(check, "url", "the JMS connector connects to a listener of this bridge",
                    "is of kind jms, which takes no url");
    } else if (!profile->link_protocol) {
        if (has(check, "inbound") || !has(check, "url"))
            problem(check, "kind", NULL, "is of kind %s, which needs a url and cannot be inbound",
                    profile->name);
    } else if (!has(check, "url") && !has(check, "inbound") &&
               !topology_linked_bus(check->topology, subject)) {
        const char *hint = similar(check, KIND_BIT(DEFINITION_BUS), NULL, subject->name);
        problem(check, NULL, hint ? hint : "give it a url, a next_hop or inbound: true",
                "cannot be reached: it has no url or next_hop, and is not a bus of this process");
    }
    check_credentials(check);
}

static void check_topic_space(Check *check, const char *attribute, const char *bus,
                              const char *name)
{
    const Definition *found =
        topology_find(check->topology, DEFINITION_TOPIC_SPACE, bus, NULL, name);
    if (found == NULL || found->kind != DEFINITION_TOPIC_SPACE)
        problem(check, attribute, similar(check, KIND_BIT(DEFINITION_TOPIC_SPACE), bus, name),
                "needs a topic space %s on bus %s", quote(check, name), quote(check, bus));
}

/* A foreign destination, a pull or a mapping. */
static void check_part_of_foreign_bus(Check *check)
{
    const Definition *subject = check->subject;
    const Definition *foreign =
        topology_find(check->topology, DEFINITION_FOREIGN_BUS, subject->bus, NULL, subject->scope);
    if (foreign == NULL) {
        unknown_foreign_bus(check, "bus", subject->scope);
        return;
    }
    if (subject->kind == DEFINITION_FOREIGN_DESTINATION)
        return;
    bool is_busbridge = profile_is_busbridge(profile_of(foreign));
    if (definition_text(foreign, "next_hop"))
        problem(check, NULL, NULL, "needs a direct link, but foreign bus %s has a next_hop",
                quote(check, foreign->name));
    else if (subject->kind == DEFINITION_PULL && is_busbridge)
        problem(
            check, NULL,
            "send from the foreign bus, use topic_space_mappings, or set the foreign bus's kind",
            "cannot take messages from a foreign bus of kind busbridge");
    else if (subject->kind == DEFINITION_MAPPING && !is_busbridge)
        problem(check, NULL, "use pull, with from: topic://PATTERN",
                "needs a foreign bus of kind busbridge, not %s", profile_of(foreign)->name);
    if (subject->kind == DEFINITION_PULL)
        check_chain(check, "to", pull_step);
    if (definition_text(subject, "local"))
        check_topic_space(check, "local", subject->bus, definition_text(subject, "local"));
    if (subject->kind == DEFINITION_MAPPING && topology_linked_bus(check->topology, foreign))
        check_topic_space(check, NULL, foreign->name, subject->name);
}

/* A queue's own move pulls from the old queue, and a second pull would compete with it. */
static void check_old_queues_pull(Check *check, const char *attribute, const char *old_bus)
{
    const Definition *subject = check->subject;
    const Definition *pull = pull_of_hosted_queue(check->topology, subject, old_bus);
    const char *to = pull ? definition_text(pull, "to") : NULL;
    g_auto(Address) address = {0};

    if (to == NULL || !address_parse(to, false, &address, NULL))
        return;
    if (!has(check, "hosted_on"))
        problem(check, attribute, "delete the pull", "is pulled from %s already",
                quote(check, old_bus));
    else if (topology_refer_address(check->topology, subject->bus, &address).found != subject ||
             definition_text(pull, "selector") == NULL)
        problem(check, attribute, "to move the whole queue, delete the pull and write moved_from",
                "is hosted on %s, so a pull from it needs a selector, and must lead to this queue",
                quote(check, old_bus));
}

static void check_migration(Check *check)
{
    const char *attribute = has(check, "hosted_on")    ? "hosted_on"
                            : has(check, "moved_from") ? "moved_from"
                                                       : "shared_with";
    const char *name = definition_text(check->subject, attribute);
    if (name == NULL)
        return;
    const Definition *old_bus =
        topology_find(check->topology, DEFINITION_FOREIGN_BUS, check->subject->bus, NULL, name);

    if (has(check, "hosted_on") && has(check, "moved_from"))
        problem(check, "moved_from", "keep one", "has both hosted_on and moved_from");
    else if (strcmp(check->subject->name, SYSTEM_EXCEPTION_DESTINATION) == 0)
        problem(check, attribute, "bring the old dead letters over with a pull",
                "must stay on this bus");
    else if (old_bus == NULL)
        unknown_foreign_bus(check, attribute, name);
    else if (!profile_of(old_bus)->connector || definition_text(old_bus, "next_hop"))
        problem(check, attribute, NULL, "needs %s to be of kind jms, with no next_hop",
                quote(check, name));
    else if (check->subject->kind == DEFINITION_QUEUE)
        check_old_queues_pull(check, attribute, name);
}

static void check_system_name(Check *check)
{
    const Definition *subject = check->subject;
    if (strcmp(subject->name, DEFAULT_TOPIC_SPACE) == 0 && subject->kind != DEFINITION_TOPIC_SPACE)
        problem(check, NULL, NULL, "has the name of the bus's default topic space");
    if (strcmp(subject->name, SYSTEM_EXCEPTION_DESTINATION) != 0)
        return;
    if (subject->kind != DEFINITION_QUEUE)
        problem(check, NULL, NULL, "has the name of the bus's exception queue");
    else if (has(check, "forward_routing_path"))
        problem(check, "forward_routing_path", NULL,
                "is the last resort for dead letters, so it cannot pass them on");
}

static void check_subject(Check *check)
{
    const Definition *subject = check->subject;
    if (!topology_find(check->topology, DEFINITION_BUS, subject->bus, NULL, subject->bus)) {
        problem(check, NULL, similar(check, KIND_BIT(DEFINITION_BUS), NULL, subject->bus),
                "is on unknown bus %s", quote(check, subject->bus));
        return;
    }
    /* An orphan only waits to be drained, and must not stand in the way of a new file. */
    if (subject->orphaned)
        return;
    for (const Attribute *attribute = ATTRIBUTES; attribute->name; attribute++)
        if (attribute->required && attribute_applies(attribute, subject->kind) &&
            !has(check, attribute->name))
            problem(check, attribute->name, NULL, "needs the attribute '%s'", attribute->name);
    check_addresses(check);

    switch (subject->kind) {
    case DEFINITION_ALIAS:
        check_alias(check);
        G_GNUC_FALLTHROUGH;
    case DEFINITION_QUEUE:
    case DEFINITION_TOPIC_SPACE:
        check_system_name(check);
        check_migration(check);
        break;
    case DEFINITION_FOREIGN_BUS:
        check_foreign_bus(check);
        break;
    case DEFINITION_FOREIGN_DESTINATION:
    case DEFINITION_PULL:
    case DEFINITION_MAPPING:
        check_part_of_foreign_bus(check);

        break;
    case DEFINITION_TOPIC:
        check_topic_space(check, NULL, subject->bus, subject->scope);
        break;
    default:
        break;
    }
}

bool topology_check(const Topology *topology, TopologyProblem *report, void *context)
{
    g_autoptr(GPtrArray) sorted = topology_sorted(topology);
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    Check check = {.topology = topology, .report = report, .context = context, .texts = texts};
    for (guint i = 0; i < sorted->len; i++) {
        check.subject = sorted->pdata[i];
        check_subject(&check);
        g_ptr_array_set_size(texts, 0);
    }
    return !check.failed;
}

static void append_line(void *lines, const Definition *definition, const char *attribute,
                        const char *message, const char *hint)
{
    g_autofree char *bus = text_quote(definition->bus);
    g_string_append_printf(lines, "\nbus %s: %s", bus, message);
    if (hint)
        g_string_append_printf(lines, "\n  hint: %s", hint);
}

bool topology_validate(const Topology *topology, GError **error)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    return topology_check(topology, append_line, lines) ||
           bus_fail(error, BUS_ERROR_INVALID, "%s", lines->str + 1);
}
