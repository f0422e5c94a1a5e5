/* bridge/cli/send.c: the `send` command. It succeeds only once every message is accepted. */
#include "bridge/admin/call.h"
#include "bridge/admin/stats.h"
#include "bridge/cli/client.h"
#include "bridge/cli/output.h"
#include <errno.h>

#define NUMBER_MARK "{n}"
enum { WINDOW = 1024, TIMEOUT_SECONDS = 30 };

typedef struct {
    CliClient client;
    const Invocation *invocation;
    GByteArray *header, *application, *body, *encoded;
    uint64_t count, sent, answered, accepted;
    char *refusal; /* The first. */
} Sender;

static bool put_header(const Invocation *invocation, GByteArray *out, GError **error)
{
    uint64_t priority = given_number(invocation, "priority", 0);
    uint64_t ttl = given_number(invocation, "ttl", 0);
    if (priority >= PRIORITY_LEVELS)
        return bus_fail(error, BUS_ERROR_INVALID, "--priority takes 0 to 9");
    if (ttl > UINT32_MAX)
        return bus_fail(error, BUS_ERROR_INVALID, "--ttl takes at most %u", UINT32_MAX);

    wire_put_descriptor(out, AMQP_HEADER);
    size_t list = wire_open(out, WIRE_LIST);
    wire_put_bool(out, !given_flag(invocation, "non_durable"));
    if (given(invocation, "priority"))
        wire_put_ubyte(out, priority);
    else
        wire_put_null(out);
    if (ttl)
        wire_put_uint(out, ttl);
    wire_close(out, list, ttl ? 3 : 2);
    return true;
}

/* `text` is NAME=TEXT, NAME:int=NUMBER or NAME:bool=true. */
static bool put_property(const char *text, GHashTable *seen, GByteArray *out, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, "=", 2);
    g_autofree char *quoted = text_quote(text);
    if (g_strv_length(parts) != 2 || !*parts[0])
        return bus_fail(error, BUS_ERROR_INVALID, "--property takes NAME=VALUE, not %s", quoted);
    bool integer = g_str_has_suffix(parts[0], ":int"), flag = g_str_has_suffix(parts[0], ":bool");
    gint64 number;

    if (integer || flag)
        *strrchr(parts[0], ':') = '\0';
    if (!g_hash_table_add(seen, g_strdup(parts[0])))
        return bus_fail(error, BUS_ERROR_INVALID, "--property %s repeats a name", quoted);
    wire_put_string(out, parts[0]);
    if (integer && g_ascii_string_to_signed(parts[1], 10, G_MININT64, G_MAXINT64, &number, NULL))
        wire_put_long(out, number);
    else if (flag && (g_str_equal(parts[1], "true") || g_str_equal(parts[1], "false")))
        wire_put_bool(out, g_str_equal(parts[1], "true"));
    else if (!integer && !flag)
        wire_put_string(out, parts[1]);
    else
        return bus_fail(error, BUS_ERROR_INVALID, "--property %s needs %s", quoted,
                        integer ? "a whole number" : "true or false");
    return true;
}

static bool put_application(const json_t *properties, GByteArray *out, GError **error)
{
    g_autoptr(GHashTable) seen = name_table_new(g_free, NULL);
    size_t index;
    json_t *property;
    if (!properties)
        return true;
    wire_put_descriptor(out, AMQP_APPLICATION_PROPERTIES);
    size_t map = wire_open(out, WIRE_MAP);
    json_array_foreach (properties, index, property)
        if (!put_property(json_string_value(property), seen, out, error))
            return false;
    wire_close(out, map, 2 * json_array_size(properties));
    return true;
}

static void put_numbered(const Sender *sender, const char *text, GByteArray *out)
{
    if (!text || !given(sender->invocation, "count")) {
        wire_put_string(out, text);
        return;
    }
    g_autoptr(GString) numbered = g_string_new(text);
    g_autofree char *number = g_strdup_printf("%" PRIu64, sender->sent + 1);
    g_string_replace(numbered, NUMBER_MARK, number, 0);
    wire_put_string(out, numbered->str);
}

static void put_properties(const Sender *sender, GByteArray *out)
{
    static const char *const flags[PROPERTY_GROUP_ID + 1] = {
        [PROPERTY_MESSAGE_ID] = "message_id",     [PROPERTY_SUBJECT] = "subject",
        [PROPERTY_REPLY_TO] = "reply_to",         [PROPERTY_CORRELATION_ID] = "correlation_id",
        [PROPERTY_CONTENT_TYPE] = "content_type", [PROPERTY_GROUP_ID] = "group_id"};
    wire_put_descriptor(out, AMQP_PROPERTIES);
    size_t list = wire_open(out, WIRE_LIST);
    for (size_t field = 0; field < G_N_ELEMENTS(flags); field++) {
        const char *text = flags[field] ? given_text(sender->invocation, flags[field]) : NULL;
        if (text && field == PROPERTY_CONTENT_TYPE)
            wire_put_symbol(out, text);
        else
            put_numbered(sender, text, out);
    }
    wire_close(out, list, G_N_ELEMENTS(flags));
}

/* Encodes a body that is the same for each message: all but the text of BODY. */
static bool put_fixed_body(const Invocation *invocation, GByteArray *out, GError **error)
{
    const char *text = given_text(invocation, "body");
    bool binary = given_flag(invocation, "binary");
    g_autoptr(GByteArray) input = g_byte_array_new();
    uint8_t block[BUFSIZ];

    if (text && !binary)
        return true;
    if (text)
        wire_put_raw(input, bytes_of(text));
    for (size_t size; !text && (size = fread(block, 1, sizeof block, stdin)) > 0;) {
        if (input->len > G_MAXINT32 / 2)
            return bus_fail(error, BUS_ERROR_LIMIT, "the body is larger than 1 GiB");
        g_byte_array_append(input, block, size);
    }
    if (ferror(stdin))
        return bus_fail(error, BUS_ERROR_SYSTEM, "cannot read the body: %s", g_strerror(errno));
    binary = binary || (input->len && !g_utf8_validate_len((char *)input->data, input->len, NULL));
    wire_put_descriptor(out, binary ? AMQP_DATA : AMQP_VALUE);
    wire_put_bytes(out, binary ? WIRE_BINARY : WIRE_STRING, (Bytes){input->data, input->len});
    return true;
}

static void encode_next(const Sender *sender, GByteArray *out)
{
    g_byte_array_set_size(out, 0);
    g_byte_array_append(out, sender->header->data, sender->header->len);
    put_properties(sender, out);
    g_byte_array_append(out, sender->application->data, sender->application->len);
    g_byte_array_append(out, sender->body->data, sender->body->len);
    if (sender->body->len == 0) {
        wire_put_descriptor(out, AMQP_VALUE);
        put_numbered(sender, given_text(sender->invocation, "body"), out);
    }
}

static void send_more(CliClient *client)
{
    Sender *sender = OWNER_OF(client, Sender, client);

    while (sender->sent < sender->count && sender->sent - sender->answered < WINDOW &&
           amqp_link_credit(&client->link) > 0 && amqp_link_has_room(&client->link)) {
        encode_next(sender, sender->encoded);
        amqp_link_send(&client->link, sender->sent,
                       (Bytes){sender->encoded->data, sender->encoded->len});
        sender->sent++;
    }
    if (sender->answered == sender->count)
        cli_client_stop(client);
}

/* After a refusal it sends no more, and waits to learn what became of the rest. */
static void on_outcome(CliClient *client, Delivery *delivery, const Disposition *disposition)
{
    Sender *sender = OWNER_OF(client, Sender, client);
    if (disposition->state == AMQP_ACCEPTED) {
        sender->accepted++;
    } else if (!sender->refusal) {
        sender->refusal = condition_text(disposition->condition, disposition->description);
        sender->count = sender->sent;
    }
    sender->answered++;
    delivery_settle(delivery, 0);
    send_more(client);
}

static void on_silence(CliClient *client)
{
    const Sender *sender = OWNER_OF(client, Sender, client);
    cli_client_fail(client, sender->sent > sender->answered
                                ? "the server did not answer in time"
                                : "the server gave no credit in time; see 'busbridge status'");
}

static bool report(const Sender *sender, uint64_t wanted, GError *failure, GError **error)
{
    if (failure || sender->refusal) {
        g_autoptr(GString) text =
            g_string_new(sender->refusal ? sender->refusal : failure->message);
        if (sender->sent > sender->answered || (sender->sent && wanted > 1))
            g_string_append_printf(
                text, "\n  of %" PRIu64 ": %" PRIu64 " accepted, %" PRIu64 " unanswered", wanted,
                sender->accepted, sender->sent - sender->answered);
        return bus_fail(error, BUS_ERROR_SYSTEM, "%s", text->str);
    }
    json_auto_t *result = json_pack("{sI}", "accepted", (json_int_t)wanted);
    if (sender->invocation->json)
        print_json(result, false);
    else
        print_line(stdout, "Sent %" PRIu64 " message%s to %s", wanted, plural(wanted),
                   given_text(sender->invocation, "address"));
    return true;
}

static bool send_messages(Invocation *invocation, GError **error)
{
    static const CliClientCalls calls = {.sends = true,
                                         .timeout_seconds = TIMEOUT_SECONDS,
                                         .ready = send_more,
                                         .disposition = on_outcome,
                                         .silent = on_silence};
    g_autoptr(GByteArray) header = g_byte_array_new(), application = g_byte_array_new(),
                          body = g_byte_array_new(), encoded = g_byte_array_new();
    uint64_t wanted = given_number(invocation, "count", 1);
    Sender sender = {.invocation = invocation,
                     .header = header,
                     .application = application,
                     .body = body,
                     .encoded = encoded,
                     .count = wanted};
    g_autoptr(GError) failure = NULL;

    if (!put_header(invocation, header, error) ||
        !put_application(given(invocation, "property"), application, error) ||
        !put_fixed_body(invocation, body, error))
        return false;
    cli_client_run(&sender.client, invocation, &calls, &failure);
    bool sent = report(&sender, wanted, failure, error);
    g_free(sender.refusal);
    return sent;
}

static const Parameter PARAMETERS[] = {
    PARAMETER_WORD("address", "ADDRESS", "A queue, or topic://NAME, on any bus"),
    {.name = "body",
     .placeholder = "BODY",
     .positional = true,
     .help = "The text to send; without it, standard input is read"},
    {"priority", PARAMETER_NUMBER, "N", .help = "0 to 9 (default the destination's)"},
    {"count", PARAMETER_NUMBER, "N",
     .help = "Send N messages; " NUMBER_MARK " in BODY and ids becomes each one's number"},
    {"property", PARAMETER_LIST, "NAME=VALUE",
     .help = "An application property, also as NAME:int=5 or NAME:bool=true; may be repeated"},
    {"ttl", PARAMETER_NUMBER, "MILLISECONDS", .help = "The lifetime (default unlimited)"},
    {"non_durable", PARAMETER_FLAG, .help = "Do not ask for the message to be stored"},
    {"binary", PARAMETER_FLAG, .help = "Send the body as bytes, even if it is text"},
    {"message_id", PARAMETER_TEXT, "TEXT", .help = "The message-id"},
    {"correlation_id", PARAMETER_TEXT, "TEXT", .help = "The correlation-id"},
    {"group_id", PARAMETER_TEXT, "TEXT", .help = "The group-id"},
    {"subject", PARAMETER_TEXT, "TEXT", .help = "The subject"},
    {"reply_to", PARAMETER_TEXT, "ADDRESS", .help = "Where replies should go"},
    {"content_type", PARAMETER_TEXT, "TYPE", .help = "The body's MIME type"},
    {"timeout", PARAMETER_NUMBER, "SECONDS",
     .help = "Give up after this much silence; 0 never does (default 30)"},
    {0}};

const Command send_command = {
    .operation = &(const Operation){.name = "send",
                                    .summary = "Send messages over AMQP",
                                    .details = "They are durable unless --non-durable is given. It "
                                               "exits with 0 once all are accepted.",
                                    .parameters = PARAMETERS},
    .options = CLIENT_OPTIONS,
    .run = send_messages,
};
