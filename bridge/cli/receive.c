/* bridge/cli/receive.c: the `receive` command. It accepts a message only once it is written out. */
#include "bridge/admin/call.h"
#include "bridge/admin/message_view.h"
#include "bridge/base/clock.h"
#include "bridge/cli/client.h"
#include "bridge/cli/output.h"

enum { WINDOW = 256, TIMEOUT_SECONDS = 5, DRAIN_SECONDS = 1 };

typedef struct {
    CliClient client;
    Message *partial;
    uint64_t wanted, granted, received;
} ReceiveState;

/* It never asks for more than it will take. */
static void grant_credit(CliClient *client)
{
    ReceiveState *receiver = OWNER_OF(client, ReceiveState, client);
    uint64_t outstanding = receiver->granted - receiver->received;
    uint64_t more = MIN(receiver->wanted - receiver->granted, WINDOW - outstanding);

    if (receiver->received == receiver->wanted) {
        cli_client_stop(client);
    } else if (more > 0 && outstanding <= WINDOW / 2) {
        amqp_link_grant(&client->link, (uint32_t)more);
        receiver->granted += more;
    }
}

static void write_raw(const Message *message)
{
    Bytes rest = message_section(message, SECTION_BODY);
    for (WireValue section; wire_read(&rest, &section);) {
        bool plain = section.type == WIRE_BINARY || wire_is_text(&section);
        Bytes bytes = plain ? section.content : section.encoded;
        fwrite(bytes.data, 1, bytes.size, stdout);
    }
}

static void write_message(const Invocation *invocation, const Message *message)
{
    if (given_flag(invocation, "raw")) {
        write_raw(message);
        return;
    }
    /* Enough for all of any body but an array of very many empty items. */
    size_t whole = (size_t)8 * message->size;
    json_auto_t *view = json_object(), *body = message_view_body(message, whole, false);
    if (!invocation->json && !given_flag(invocation, "verbose")) {
        g_autofree char *text = message_body_text(body);
        print_lines(stdout, text);
        return;
    }
    message_view_summary(message, view);
    message_view_sections(message, view);
    json_object_set(view, "body", body);
    if (invocation->json) {
        print_json(view, true);
    } else {
        print_message(view);
        putchar('\n');
    }
}

static bool take(const CliClient *client, Message *message, GError **error)
{
    if (!message_scan(message, epoch_ms(), (int)client->limits.nesting, error))
        return false;
    write_message(client->invocation, message);
    return output_flush(error);
}

static void on_transfer(CliClient *client, Delivery *delivery, const TransferFrame *frame)
{
    ReceiveState *receiver = OWNER_OF(client, ReceiveState, client);
    bool last = frame->aborted || !frame->more;

    receiver->partial = message_append(receiver->partial, frame->payload, last);
    if (receiver->partial->size > G_MAXINT32)
        cli_client_fail(client, "the message is larger than 2 GiB");
    if (!last)
        return;

    g_autoptr(Message) message = g_steal_pointer(&receiver->partial);
    g_autoptr(GError) failure = NULL;
    if (frame->aborted)
        receiver->granted--;
    else if (take(client, message, &failure))
        receiver->received++;
    delivery_settle(delivery, frame->aborted ? 0 : failure ? AMQP_RELEASED : AMQP_ACCEPTED);
    if (failure)
        cli_client_fail(client, "%s", failure->message);
    else
        grant_credit(client);
}

static void on_silence(CliClient *client)
{
    const ReceiveState *receiver = OWNER_OF(client, ReceiveState, client);
    if (given_flag(client->invocation, "all"))
        cli_client_stop(client);
    else if (receiver->received == 0)
        cli_client_fail(client, "no message arrived in time");
    else
        cli_client_fail(client, "only %" PRIu64 " of %" PRIu64 " messages arrived in time",
                        receiver->received, receiver->wanted);
}

static bool receive_messages(Invocation *invocation, GError **error)
{
    bool all = given_flag(invocation, "all");
    g_auto(WireMap) filter = {0};
    if (given(invocation, "selector"))
        filter_put_selector(&filter, given_text(invocation, "selector"));
    CliClientCalls calls = {
        .timeout_seconds = all ? DRAIN_SECONDS : TIMEOUT_SECONDS,
        .source = {.copies = given_flag(invocation, "browse"), .filter = wire_map_value(&filter)},
        .ready = grant_credit,
        .transfer = on_transfer,
        .silent = on_silence};
    ReceiveState receiver = {.wanted = given_number(invocation, "count", all ? UINT64_MAX : 1)};

    /* A durable subscription needs a name from the user, or nobody could resume it. */
    if (g_str_has_prefix(given_text(invocation, "address"), "dsub://") &&
        !given(invocation, "name"))
        return bus_fail(error, BUS_ERROR_INVALID,
                        "a dsub:// address needs the subscription's --name");
    bool received = cli_client_run(&receiver.client, invocation, &calls, error);
    g_clear_pointer(&receiver.partial, message_unref);
    return received;
}

static const Parameter PARAMETERS[] = {
    PARAMETER_WORD("address", "ADDRESS", "A queue, topic://PATTERN or dsub://PATTERN"),
    {"count", PARAMETER_NUMBER, "N", .help = "Take N messages (default 1)"},
    {"all", PARAMETER_FLAG, .help = "Take messages until none arrives within the timeout"},
    {"timeout", PARAMETER_NUMBER, "SECONDS",
     .help = "The wait for each message; 0 has no end (default 5, or 1 with --all)"},
    PARAMETER_SELECTOR,
    {"browse", PARAMETER_FLAG, .help = "Leave the messages on the queue"},
    {"name", PARAMETER_TEXT, "NAME", .help = "The link's name, which names a dsub:// subscription"},
    {"verbose", PARAMETER_FLAG, .help = "Print priority and properties too"},
    {"raw", PARAMETER_FLAG, .help = "Write the body's exact bytes, unescaped"},
    {0}};

const Command receive_command = {
    .operation =
        &(const Operation){
            .name = "receive",
            .summary = "Receive messages over AMQP, and print their bodies",
            .details =
                "A body that is not text prints as hex. Without --all, it exits with 2 when\n"
                "fewer messages arrive than were asked for.",
            .parameters = PARAMETERS},
    .options = CLIENT_OPTIONS,
    .run = receive_messages,
};
