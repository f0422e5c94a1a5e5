#include "bridge/cli/channel.h"
#include "bridge/admin/socket.h"
#include "bridge/cli/output.h"
#include "bridge/server/server.h"
#include <errno.h>
#include <unistd.h>

typedef struct Channel {
    FILE *socket;    /* To the server: read as a stream, written by its descriptor. */
    Server *offline; /* When no server runs. */
    AdminCall *call; /* The one that runs in it. */
} Channel;

typedef struct {
    ChunkTaker *take;
    void *context;
    bool done;
    json_t *rows; /* Those that came ahead of the result. */
    json_t *result;
    GError *error;
} PendingCall;

static Server *open_offline(const Invocation *invocation, GError **error)
{
    Settings *settings = settings_load(invocation->config, error);
    if (settings && invocation->command->operation->traits & OPERATION_STORED)
        g_clear_pointer(&settings->topology, topology_free);
    bool changes = invocation->command->operation->traits & OPERATION_CHANGES;
    ServerMode mode = changes ? SERVER_OFFLINE_CHANGE : SERVER_OFFLINE_READ;
    return settings ? server_open_offline(settings, mode, error) : NULL;
}

static bool channel_open(Invocation *invocation, GError **error)
{
    g_autoptr(Settings) location = settings_load_location(invocation->config, error);
    if (!location)
        return false;
    Channel channel = {0};
    int fd = admin_socket_connect(location->data_dir);

    if (fd >= 0)
        channel.socket = fdopen(fd, "r");
    else if (errno != ENOENT && errno != ECONNREFUSED)
        return bus_fail(error, BUS_ERROR_SYSTEM, "cannot reach the server in %s: %s%s",
                        location->data_dir, g_strerror(errno),
                        errno == EACCES ? "\n  hint: run this as the server's user, or root" : "");
    else if (invocation->command->operation->traits & OPERATION_LIVE)
        return bus_fail(error, BUS_ERROR_NOT_FOUND, "no server is running in %s",
                        location->data_dir);
    else if (!(channel.offline = open_offline(invocation, error)))
        return false;
    invocation->channel = g_memdup2(&channel, sizeof channel);
    return true;
}

bool channel_close(Invocation *invocation, GError **error)
{
    g_autofree Channel *channel = g_steal_pointer(&invocation->channel);
    if (channel && channel->socket)
        fclose(channel->socket);
    return !channel || !channel->offline || server_close(channel->offline, error);
}

static void on_chunk(void *context, json_t *chunk)
{
    PendingCall *pending = context;
    const json_t *progress = json_object_get(chunk, "progress");
    if (progress)
        print_progress(number_at(progress, "done"), number_at(progress, "total"));
    else if (json_object_get(chunk, "rows"))
        json_array_extend(pending->rows, json_object_get(chunk, "rows"));
    else if (pending->take && !pending->error)
        pending->take(pending->context, chunk, &pending->error);
}

static void on_done(void *context, json_t *result, const GError *error)
{
    PendingCall *pending = context;
    pending->done = true;
    pending->result = json_incref(json_array_size(pending->rows) ? pending->rows : result);
    if (error && !pending->error)
        pending->error = g_error_copy(error);
}

static void call_offline(Channel *channel, const Invocation *invocation, PendingCall *pending)
{
    Server *server = channel->offline;
    g_autofree char *origin = admin_origin_of(getuid());
    AdminRequest request = {.operation = invocation->command->operation->name,
                            .arguments = invocation->arguments,
                            .origin = origin};
    channel->call =
        admin_call(server->admin, &request, &(AdminReplies){on_chunk, on_done, NULL}, pending);

    while (!pending->done && !pending->error) {
        g_autoptr(GError) failure = NULL;
        if (!server_iterate(server, &failure) && !pending->error)
            pending->error = g_steal_pointer(&failure);
    }
    if (!pending->done)
        admin_cancel(channel->call);
}

static bool write_frame(FILE *socket, const json_t *frame)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();

    admin_frame_put(frame, bytes);
    for (ssize_t sent = 0, count; sent < (ssize_t)bytes->len; sent += count)
        if ((count = write(fileno(socket), bytes->data + sent, bytes->len - sent)) < 0)
            return false;
    return true;
}

static json_t *read_frame(FILE *socket)
{
    uint32_t length;
    if (fread(&length, sizeof length, 1, socket) != 1)
        return NULL;
    length = GUINT32_FROM_BE(length);
    g_autofree char *text = g_malloc(length);
    return fread(text, 1, length, socket) == length ? json_loadb(text, length, 0, NULL) : NULL;
}

static void call_server(FILE *socket, const Invocation *invocation, PendingCall *pending)
{
    json_auto_t *request = json_pack("{ss sO}", "operation", invocation->command->operation->name,
                                     "arguments", invocation->arguments);
    bool sent = write_frame(socket, request);
    while (!pending->done && !pending->error) {
        json_auto_t *frame = sent ? read_frame(socket) : NULL;
        if (!frame)
            bus_fail(&pending->error, BUS_ERROR_SYSTEM,
                     "the server closed the connection before it answered");
        else if (text_at(frame, "error"))
            bus_fail(&pending->error, number_at(frame, "code"), "%s", text_at(frame, "error"));
        else if (json_object_get(frame, "result"))
            on_done(pending, json_object_get(frame, "result"), NULL);
        else
            on_chunk(pending, json_object_get(frame, "chunk"));
    }
}

void channel_send_input(const Invocation *invocation, json_t *input)
{
    json_auto_t *frame = json_pack("{so}", "input", input);
    if (invocation->channel->socket)
        write_frame(invocation->channel->socket, frame); /* After a failure, the next read ends. */
    else
        admin_input(invocation->channel->call, input);
}

json_t *invoke(Invocation *invocation, ChunkTaker *take, void *context, GError **error)
{
    json_auto_t *rows = json_array();
    PendingCall pending = {.take = take, .context = context, .rows = rows};
    if (!invocation->channel && !channel_open(invocation, error))
        return NULL;
    if (invocation->channel->socket)
        call_server(invocation->channel->socket, invocation, &pending);
    else
        call_offline(invocation->channel, invocation, &pending);
    print_progress_end();

    json_auto_t *result = pending.result;
    if (pending.error) {
        g_propagate_error(error, pending.error);
        return NULL;
    }
    if (!text_at(result, "confirm"))
        return json_incref(result);
    if (!confirm(text_at(result, "confirm"), error))
        return NULL;
    json_object_set_new(invocation->arguments, "force", json_true());
    json_object_set(invocation->arguments, "before", json_object_get(result, "before"));
    return invoke(invocation, take, context, error);
}

void print_result(const Invocation *invocation, json_t *result)
{
    if (invocation->json)
        print_json(result, false);
    else if (json_is_array(result))
        print_table(result, invocation->command->operation->columns);
    else if (text_at(result, "summary"))
        print_line(stdout, "%s", text_at(result, "summary"));
    else
        print_details(result);
    print_note(text_at(result, "note"));
}

bool invoke_and_print(Invocation *invocation, GError **error)
{
    json_auto_t *result = invoke(invocation, NULL, NULL, error);
    if (result)
        print_result(invocation, result);
    return result != NULL;
}
