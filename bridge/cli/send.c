/* bridge/cli/send.c: the `send` command. It succeeds only once every message is accepted. */
#include "bridge/admin/call.h"
#include "bridge/admin/compose.h"
#include "bridge/admin/stats.h"
#include "bridge/cli/client.h"
#include "bridge/cli/output.h"
#include <errno.h>

enum { WINDOW = 1024, TIMEOUT_SECONDS = 30 };

typedef struct {
    CliClient client;
    const Invocation *invocation;
    Composer *composer;
    uint64_t count, sent, answered, accepted;
    char *refusal; /* The first. */
} SendState;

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

static void send_more(CliClient *client)
{
    SendState *sender = OWNER_OF(client, SendState, client);

    while (sender->sent < sender->count && sender->sent - sender->answered < WINDOW &&
           amqp_link_credit(&client->link) > 0 && amqp_link_has_room(&client->link)) {
        uint64_t number = given(sender->invocation, "count") ? sender->sent + 1 : 0;
        Bytes message = composer_encode(sender->composer, number);
        uint64_t most = client->link.max_message_size;
        if (most != 0 && message.size > most) {
            cli_client_fail(client,
                            "the message has %zu bytes, and the server takes %" PRIu64
                            " (amqp:link:message-size-exceeded; see limits.message_size)",
                            message.size, most);
            return;
        }
        amqp_link_send(&client->link, sender->sent, message);
        sender->sent++;
    }
    if (sender->answered == sender->count)
        cli_client_stop(client);
}

/* After a refusal it sends no more, and waits to learn what became of the rest. */
static void on_outcome(CliClient *client, Delivery *delivery, const Disposition *disposition)
{
    SendState *sender = OWNER_OF(client, SendState, client);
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
    const SendState *sender = OWNER_OF(client, SendState, client);
    cli_client_fail(client, sender->sent > sender->answered
                                ? "the server did not answer in time"
                                : "the server gave no credit in time; see 'busbridge status'");
}

static bool report(const SendState *sender, uint64_t wanted, GError *failure, GError **error)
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
    g_auto(Composer) composer = {0};
    uint64_t wanted = given_number(invocation, "count", 1);
    SendState sender = {.invocation = invocation, .composer = &composer, .count = wanted};
    g_autoptr(GError) failure = NULL;

    if (!composer_init(&composer, invocation->arguments, error) ||
        !put_fixed_body(invocation, composer.body, error))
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
    PARAMETERS_COMPOSE,
    {"count", PARAMETER_NUMBER, "N",
     .help = "Send N messages; " NUMBER_MARK " in BODY and ids becomes each one's number"},
    {"binary", PARAMETER_FLAG, .help = "Send the body as bytes, even if it is text"},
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
