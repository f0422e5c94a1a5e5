#include "bridge/amqp/performatives.h"

enum {
    TERMINUS_ADDRESS,
    TERMINUS_DURABLE,
    TERMINUS_EXPIRY,
    TERMINUS_TIMEOUT,
    TERMINUS_DYNAMIC,
    TERMINUS_NODE_PROPERTIES,
    TARGET_CAPABILITIES,
    SOURCE_DISTRIBUTION = TARGET_CAPABILITIES,
    SOURCE_FILTER,
    SOURCE_DEFAULT_OUTCOME,
    SOURCE_OUTCOMES,
    SOURCE_CAPABILITIES,
    TERMINUS_FIELDS
};

static const char *const EXPIRY_POLICIES[] = {"session-end", "link-detach", "connection-close",
                                              "never"};

const WireValue RELEASED_OUTCOME = {
    .type = WIRE_LIST,
    .described = true,
    .descriptor = AMQP_RELEASED,
    .encoded = {(const uint8_t[]){0, 0x53, AMQP_RELEASED, 0x45}, 4}};

char *field_text(const WireValue *field)
{
    return wire_is_text(field) ? bytes_dup_text(field->content) : NULL;
}

static uint32_t field_number(const WireValue *field)
{
    return field->type == WIRE_UNSIGNED ? (uint32_t)MIN(field->natural, UINT32_MAX) : 0;
}

char *terminus_read(const WireValue *value, Terminus *terminus)
{
    WireValue fields[TERMINUS_FIELDS];
    wire_fields(value, fields, TERMINUS_FIELDS);
    if (value->descriptor == AMQP_COORDINATOR) {
        *terminus = (Terminus){.coordinator = true, .capabilities = fields[0]};
        return NULL;
    }
    char *address = field_text(&fields[TERMINUS_ADDRESS]);
    *terminus = (Terminus){.absent = value->type == WIRE_NULL,
                           .address = address,
                           .durable = field_number(&fields[TERMINUS_DURABLE]),
                           .timeout = field_number(&fields[TERMINUS_TIMEOUT]),
                           .dynamic = wire_is_true(&fields[TERMINUS_DYNAMIC]),
                           .capabilities = fields[TARGET_CAPABILITIES]};
    for (size_t i = 0; i < G_N_ELEMENTS(EXPIRY_POLICIES); i++)
        if (wire_has_symbol(&fields[TERMINUS_EXPIRY], EXPIRY_POLICIES[i]))
            terminus->expiry = (ExpiryPolicy)i;
    if (value->descriptor == AMQP_SOURCE) {
        terminus->copies = wire_has_symbol(&fields[SOURCE_DISTRIBUTION], "copy");
        terminus->filter = fields[SOURCE_FILTER];
        terminus->default_outcome = fields[SOURCE_DEFAULT_OUTCOME];
        terminus->outcomes = fields[SOURCE_OUTCOMES];
        terminus->capabilities = fields[SOURCE_CAPABILITIES];
    }
    return address;
}

/* The peer's are not applied, so they are not repeated. */
static void put_node_properties(GByteArray *out, const Terminus *terminus)
{
    enum { DELETE_ON_CLOSE = 0x2b };
    g_auto(WireMap) properties = {0};
    if (terminus->dynamic && terminus->address != NULL) {
        GByteArray *policy = wire_map_add(&properties, "lifetime-policy");
        wire_put_descriptor(policy, DELETE_ON_CLOSE);
        wire_close(policy, wire_open(policy, WIRE_LIST), 0);
    }
    WireValue value = wire_map_value(&properties);
    wire_put_value(out, &value);
}

void terminus_put(GByteArray *out, const Terminus *terminus, bool source)
{
    if (terminus->absent) {
        wire_put_null(out);
        return;
    }
    bool coordinator = terminus->coordinator && !source;
    wire_put_descriptor(out, source ? AMQP_SOURCE : coordinator ? AMQP_COORDINATOR : AMQP_TARGET);
    size_t list = wire_open(out, WIRE_LIST);
    if (!coordinator) {
        wire_put_string(out, terminus->address);
        wire_put_uint(out, terminus->durable);
        wire_put_symbol(out, EXPIRY_POLICIES[terminus->expiry]);
        wire_put_uint(out, terminus->timeout);
        wire_put_bool(out, terminus->dynamic);
        put_node_properties(out, terminus);
    }
    if (source) {
        wire_put_symbol(out, terminus->copies ? "copy" : NULL);
        wire_put_value(out, &terminus->filter);
        wire_put_value(out, &terminus->default_outcome);
        wire_put_value(out, &terminus->outcomes);
    }
    if (terminus->own_capabilities != NULL)
        wire_put_symbols(out, terminus->own_capabilities);
    else
        wire_put_value(out, &terminus->capabilities);
    wire_close(out, list, source ? TERMINUS_FIELDS : coordinator ? 1 : TARGET_CAPABILITIES + 1);
}

void filter_put_selector(WireMap *filters, const char *selector)
{
    GByteArray *out = wire_map_add(filters, "jms-selector");
    wire_put_descriptor(out, AMQP_SELECTOR_FILTER);
    wire_put_string(out, selector);
}

Outcome outcome_of(const WireValue *state, Outcome otherwise)
{
    WireValue flags[2];
    switch (state->descriptor) {
    case AMQP_ACCEPTED:
        return OUTCOME_ACCEPTED;
    case AMQP_REJECTED:
        return OUTCOME_REJECTED;
    case AMQP_RELEASED:
        return OUTCOME_RELEASED;
    case AMQP_MODIFIED:
        wire_fields(state, flags, 2);
        if (wire_is_true(&flags[1]))
            return wire_is_true(&flags[0]) ? OUTCOME_FAILED_HERE : OUTCOME_NOT_HERE;
        return wire_is_true(&flags[0]) ? OUTCOME_FAILED : OUTCOME_RELEASED;
    default:
        return otherwise;
    }
}

uint64_t transaction_of_id(const WireValue *id)
{
    uint64_t number = 0;
    if (id->type == WIRE_BINARY && id->content.size == sizeof number)
        memcpy(&number, id->content.data, sizeof number);
    return number ? number : UINT64_MAX;
}

uint64_t transaction_of_state(const WireValue *state, WireValue *outcome)
{
    *outcome = *state;
    if (state->descriptor != AMQP_TRANSACTIONAL_STATE)
        return 0;
    WireValue fields[2];
    wire_fields(state, fields, 2);
    *outcome = fields[1];
    return transaction_of_id(&fields[0]);
}

void transaction_put_id(GByteArray *out, uint64_t transaction)
{
    wire_put_bytes(out, WIRE_BINARY, (Bytes){(const uint8_t *)&transaction, sizeof transaction});
}

const char *condition_of(const GError *error)
{
    static const char *const CONDITIONS[] = {
        [BUS_ERROR_INVALID] = "amqp:invalid-field",
        [BUS_ERROR_MALFORMED] = "amqp:decode-error",
        [BUS_ERROR_NOT_FOUND] = "amqp:not-found",
        [BUS_ERROR_NOT_ALLOWED] = "amqp:not-allowed",
        [BUS_ERROR_UNAUTHORIZED] = "amqp:unauthorized-access",
        [BUS_ERROR_IN_USE] = "amqp:resource-locked",
        [BUS_ERROR_FULL] = "amqp:resource-limit-exceeded",
        [BUS_ERROR_LIMIT] = "amqp:resource-limit-exceeded",
        [BUS_ERROR_SYSTEM] = "amqp:internal-error",
        [BUS_ERROR_PENDING] = "amqp:resource-locked",
    };
    return CONDITIONS[error->domain == BUS_ERROR ? error->code : BUS_ERROR_SYSTEM];
}

/* The middle goes, because the cause follows the name that makes a description long. */
char *condition_shorten(const char *description)
{
    enum { KEPT = 160 };
    size_t size = strlen(description);
    g_autofree char *text = size <= 2 * KEPT ? g_strdup(description)
                                             : g_strdup_printf("%.*s...%s", KEPT, description,
                                                               description + size - KEPT);
    return g_utf8_make_valid(text, -1);
}

char *condition_text(const char *condition, const char *description)
{
    if (condition != NULL && description != NULL && description[0] != '\0')
        return g_strdup_printf("%s (%s)", description, condition);
    return g_strdup(condition ? condition : description ? description : "no reason given");
}

void condition_put(GByteArray *out, const char *name, const char *description,
                   const WireValue *info)
{
    g_autofree char *text = condition_shorten(description);
    wire_put_descriptor(out, AMQP_ERROR);
    size_t list = wire_open(out, WIRE_LIST);
    wire_put_symbol(out, name);
    wire_put_string(out, text);
    wire_put_value(out, info);
    wire_close(out, list, 3);
}
