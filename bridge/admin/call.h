/* bridge/admin/call.h: one running operation, as its own code sees it.
 *
 * An operation's `run`, and each later step, either fails or ends in call_answer or call_continue.
 * One that does neither stays open until it is cancelled. */
#pragma once
#include "bridge/admin/admin.h"
#include "busmodel/security/access.h"
#include "busmodel/topology/attributes.h"
#include <inttypes.h>

typedef struct AdminSocket AdminSocket;
typedef bool CallStep(AdminCall *call, GError **error);

struct Admin {
    Runtime *runtime;
    const Operation *(*find)(const char *name);
    AdminSocket *socket; /* NULL when no server runs, like `samples`. */
    struct Samples *samples;
    GQueue calls, traces;
    unsigned searches; /* Of history, now running. */
};

struct AdminCall {
    Admin *admin;
    Runtime *runtime;
    Broker *broker;
    const Operation *operation;
    json_t *arguments; /* Checked, and typed as the parameters say. */
    const Identity *who;
    bool remote;

    void *state; /* The operation's own, freed with the call. */
    GDestroyNotify free_state;

    char *name, *origin;
    Identity identity;
    AdminReplies replies;
    void *context;
    CallStep *step;
    bool wants_input;
    json_t *input; /* See call_continue_with_input. */
    json_t *result;
    GError *failure; /* Held until its commit, like a result. */
    int64_t progress_at;
    struct event *timer;
    Waiter commit;
    GList node;
};

/* Takes `result`. Returns true. */
bool call_answer(AdminCall *call, json_t *result);
/* The answer of a change: {"summary": …}, which is also what the log says. */
bool call_answer_summary(AdminCall *call, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Adds something that the user should know to the answer just given. Returns true. */
bool call_note(AdminCall *call, const char *note);
/* The answer of an operation that needs "force" to go ahead. */
bool call_ask(AdminCall *call, uint64_t messages, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Runs `step` in a later iteration of the loop, once what the call changed is committed and its
 * caller has room. Pointers into the model do not last until then. Returns true. */
bool call_continue(AdminCall *call, CallStep *step);

/* The same for a call that changes nothing, but reads the store. */
bool call_continue_after_commit(AdminCall *call, CallStep *step);

/* The same after a wait, which call_continue cuts short. */
bool call_continue_in(AdminCall *call, CallStep *step, int microseconds);

/* The same once the caller, which may not be remote, has sent the next `input`. */
bool call_continue_with_input(AdminCall *call, CallStep *step);

/* Clears `error` and runs `step` soon, if that is BUS_ERROR_PENDING. Returns whether it was. */
bool call_retry_if_pending(AdminCall *call, CallStep *step, GError **error);

void call_send(AdminCall *call, json_t *chunk); /* Takes it. */
/* Sends progress, a few times a second at most. */
void call_progress(AdminCall *call, uint64_t done, uint64_t total);
bool call_is_congested(const AdminCall *call);

static inline const char *call_text(const AdminCall *call, const char *name)
{
    return json_string_value(json_object_get(call->arguments, name));
}

static inline bool call_flag(const AdminCall *call, const char *name)
{
    return json_is_true(json_object_get(call->arguments, name));
}

static inline uint64_t call_number(const AdminCall *call, const char *name, uint64_t fallback)
{
    json_t *value = json_object_get(call->arguments, name);
    return value ? (uint64_t)json_integer_value(value) : fallback;
}

/* A typed copy of `given` (which may be NULL), or NULL if `operation` does not take them. */
json_t *arguments_check(const Operation *operation, json_t *given, GError **error);

/* Parameters that many operations take. */
#define PARAMETER_BUS                                                                              \
    {                                                                                              \
        .name = "bus", .placeholder = "BUS", .help = "The bus; optional when there is one"         \
    }
#define PARAMETER_BUS_FILTER                                                                       \
    {                                                                                              \
        .name = "bus", .placeholder = "BUS", .help = "Only this bus"                               \
    }
#define PARAMETER_FORCE                                                                            \
    {                                                                                              \
        .name = "force", .type = PARAMETER_FLAG, .help = "Do not ask for confirmation"             \
    }
#define PARAMETER_SELECTOR                                                                         \
    {                                                                                              \
        .name = "selector", .placeholder = "TEXT",                                                 \
        .help = "Only messages that match a JMS selector"                                          \
    }
#define PARAMETER_WORD(key, word, text)                                                            \
    {                                                                                              \
        .name = key, .placeholder = word, .help = text, .positional = true, .required = true       \
    }
