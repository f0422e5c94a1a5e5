/* bridge/cli/channel.h: how a command reaches its operation: through the running server's socket,
 * or, when there is none, in this process on the store itself. */
#pragma once
#include "bridge/cli/command.h"

/* Takes an item of a stream; false ends the command. */
typedef bool ChunkTaker(void *context, json_t *chunk, GError **error);

/* Calls the command's operation with its arguments, and returns the result or NULL. It shows
 * progress, and asks first where the operation wants that. `take` may be NULL. */
json_t *invoke(Invocation *invocation, ChunkTaker *take, void *context, GError **error);

/* For a ChunkTaker: answers the operation's request for input. Takes `input`. */
void channel_send_input(const Invocation *invocation, json_t *input);

/* Prints a result as JSON, a table, its summary or its members, whichever fits. */
void print_result(const Invocation *invocation, json_t *result);
bool invoke_and_print(Invocation *invocation, GError **error);

/* Fails if a store that was opened here could not be closed. */
bool channel_close(Invocation *invocation, GError **error);
