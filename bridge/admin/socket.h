/* bridge/admin/socket.h: the private socket in data_dir by which commands reach a server.
 *
 * Each frame is a 4-byte big-endian length and a JSON object. A command sends {"operation",
 * "arguments"}, reads any number of {"chunk"} and then one {"result"} or {"error", "code"}, and may
 * then send its next request. */
#pragma once
#include "bridge/admin/call.h"

AdminSocket *admin_socket_new(Admin *admin, GError **error);
void admin_socket_free(AdminSocket *admin_socket);

/* A blocking connection, or -1 with errno set. */
int admin_socket_connect(const char *data_dir);

/* Appends `frame`, with its length, to `out`. */
void admin_frame_put(const json_t *frame, GByteArray *out);

/* How the log names a local user. */
char *admin_origin_of(uid_t uid);
