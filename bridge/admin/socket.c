#include "bridge/admin/socket.h"
#include "bridge/listener/accepting.h"
#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME "admin.sock"

enum {
    LENGTH_SIZE = sizeof(uint32_t),
    FRAME_BYTES_MAX = 8 << 20,
    CONGESTED_BYTES = 1 << 20,
};

struct AdminSocket {
    Admin *admin;
    char *path;
    struct evconnlistener *listener;
    GQueue clients;
};

typedef struct {
    AdminSocket *owner;
    struct bufferevent *channel;
    char *origin;
    AdminCall *call;
    GList node;
} SocketClient;

static int append_json(const char *text, size_t size, void *out)
{
    g_byte_array_append(out, (const guint8 *)text, size);
    return 0;
}

void admin_frame_put(const json_t *frame, GByteArray *out)
{
    guint start = out->len;
    g_byte_array_set_size(out, start + LENGTH_SIZE);
    json_dump_callback(frame, append_json, out, JSON_COMPACT);
    uint32_t length = GUINT32_TO_BE(out->len - start - LENGTH_SIZE);
    memcpy(out->data + start, &length, LENGTH_SIZE);
}

char *admin_origin_of(uid_t uid)
{
    const struct passwd *account = getpwuid(uid);
    return g_strdup_printf("uid %u (%s)", uid, account ? account->pw_name : "unknown");
}

static void client_free(SocketClient *client)
{
    if (client->call)
        admin_cancel(client->call);
    g_queue_unlink(&client->owner->clients, &client->node);
    bufferevent_free(client->channel);
    g_free(client->origin);
    g_free(client);
}

static void client_send(SocketClient *client, json_t *frame)
{
    g_autoptr(GByteArray) out = g_byte_array_new();
    admin_frame_put(frame, out);
    json_decref(frame);
    bufferevent_write(client->channel, out->data, out->len);
}

static void on_chunk(void *context, json_t *chunk)
{
    client_send(context, json_pack("{sO}", "chunk", chunk));
}

static void on_done(void *context, json_t *result, const GError *error)
{
    SocketClient *client = context;
    client->call = NULL;
    if (error) {
        g_autofree char *text = g_utf8_make_valid(error->message, -1);
        client_send(client, json_pack("{ss si}", "error", text, "code", error->code));
    } else {
        client_send(client, json_pack("{sO}", "result", result));
    }
}

static bool is_congested(void *context)
{
    const SocketClient *client = context;
    return evbuffer_get_length(bufferevent_get_output(client->channel)) > CONGESTED_BYTES;
}

/* A request, or the input that its call has asked for. */
static bool take_frame(SocketClient *client, const char *text, size_t size)
{
    static const AdminReplies replies = {on_chunk, on_done, is_congested};
    AdminRequest request = {.origin = client->origin};
    json_auto_t *frame = json_loadb(text, size, 0, NULL);

    if (client->call)
        return admin_input(client->call, json_object_get(frame, "input"));
    if (json_unpack(frame, "{ss s?o}", "operation", &request.operation, "arguments",
                    &request.arguments) != 0)
        return false;
    client->call = admin_call(client->owner->admin, &request, &replies, client);
    return true;
}

/* False if the peer does not follow the protocol. */
static bool read_request(SocketClient *client, struct evbuffer *input)
{

    uint32_t length;

    if (evbuffer_copyout(input, &length, LENGTH_SIZE) != LENGTH_SIZE)
        return true;
    length = GUINT32_FROM_BE(length);
    if (length > FRAME_BYTES_MAX)
        return false;
    if (evbuffer_get_length(input) - LENGTH_SIZE < length)
        return true;
    evbuffer_drain(input, LENGTH_SIZE);
    bool taken = take_frame(client, (const char *)evbuffer_pullup(input, length), length);
    evbuffer_drain(input, length);
    return taken && evbuffer_get_length(input) == 0;
}

static void on_readable(struct bufferevent *channel, void *context)
{
    SocketClient *client = context;
    if (!read_request(client, bufferevent_get_input(channel))) {
        g_warning("admin socket: dropped %s, whose request is malformed or too large",
                  client->origin);
        client_free(client);
    }
}

static void on_ended(struct bufferevent *channel, short what, void *context)
{
    client_free(context);
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
                      int length, void *context)
{
    AdminSocket *owner = context;
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});

    SocketClient *client = g_new(SocketClient, 1);
    *client = (SocketClient){
        .owner = owner,
        .channel = bufferevent_socket_new(owner->admin->runtime->base, fd, BEV_OPT_CLOSE_ON_FREE),
        .origin = admin_origin_of(peer.uid),
        .node.data = client,
    };
    g_queue_push_tail_link(&owner->clients, &client->node);
    bufferevent_set_max_single_write(client->channel, CONGESTED_BYTES);
    bufferevent_setcb(client->channel, on_readable, NULL, on_ended, client);
    bufferevent_enable(client->channel, EV_READ);
}

static void on_accept_failed(struct evconnlistener *listener, void *context)
{
    g_warning("admin socket: cannot accept a command: %s", g_strerror(errno));
    accept_pause(listener);
}

/* A socket that is bound to, or connected with, the one in `data_dir`; or -1 with errno set. */
static int socket_open(const char *data_dir, bool serving)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t room = sizeof address.sun_path;
    int folder = open(data_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    /* A path too long for sun_path is reached through the open folder. */
    if ((size_t)g_snprintf(address.sun_path, room, "%s/" SOCKET_NAME, data_dir) >= room)
        g_snprintf(address.sun_path, room, "/proc/self/fd/%d/" SOCKET_NAME, folder);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | (serving ? SOCK_NONBLOCK : 0), 0);
    const struct sockaddr *name = (struct sockaddr *)&address;
    /* bind gives the file the descriptor's mode, so it is never open to others. */
    bool ready =
        fd >= 0 && (serving ? fchmod(fd, 0600) == 0 && bind(fd, name, sizeof address) == 0 &&
                                  listen(fd, SOMAXCONN) == 0
                            : connect(fd, name, sizeof address) == 0);
    int failure = errno;
    if (!ready && fd >= 0)
        close(fd);
    close(folder);
    errno = failure;
    return ready ? fd : -1;
}

int admin_socket_connect(const char *data_dir)
{
    return socket_open(data_dir, false);
}

AdminSocket *admin_socket_new(Admin *admin, GError **error)
{
    const char *data_dir = admin->runtime->settings->data_dir;
    g_autofree char *path = g_build_filename(data_dir, SOCKET_NAME, NULL);

    int fd = admin_socket_connect(data_dir);
    if (fd >= 0) {
        close(fd);
        bus_fail(error, BUS_ERROR_IN_USE,
                 "another server is using %s; each process needs its own data_dir", data_dir);
        return NULL;
    }
    unlink(path);
    if (g_mkdir_with_parents(data_dir, 0700) != 0 || (fd = socket_open(data_dir, true)) < 0) {
        bus_fail(error, BUS_ERROR_SYSTEM, "cannot listen on %s: %s", path, g_strerror(errno));
        return NULL;
    }

    AdminSocket *owner = g_new0(AdminSocket, 1);
    owner->admin = admin;
    owner->path = g_steal_pointer(&path);
    owner->listener = evconnlistener_new(admin->runtime->base, on_accept, owner,
                                         LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    evconnlistener_set_error_cb(owner->listener, on_accept_failed);
    return owner;
}

void admin_socket_free(AdminSocket *admin_socket)
{
    unlink(admin_socket->path);
    accept_cancel_pause(admin_socket->listener);
    evconnlistener_free(admin_socket->listener);
    while (admin_socket->clients.head)
        client_free(admin_socket->clients.head->data);
    g_free(admin_socket->path);
    g_free(admin_socket);
}
