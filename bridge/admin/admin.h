/* bridge/admin/admin.h: the operations that the CLI, the HTTP API and the console share, and the
 * socket that the CLI reaches them by. */
#pragma once
#include "bridge/admin/runtime.h"

typedef struct Admin Admin;
typedef struct Operation Operation;

/* `find` gives the operation of a name, or NULL. With `listen`, serves the socket in data_dir. A
 * standby has one too. */
Admin *admin_new(Runtime *runtime, const Operation *(*find)(const char *name), bool listen,
                 GError **error);
void admin_free(Admin *admin);

/* Ends every running call with an error. Call it before the broker is freed or replaced. */
void admin_interrupt(Admin *admin);

typedef struct AdminCall AdminCall;

typedef enum {
    PARAMETER_TEXT,
    PARAMETER_NUMBER, /* Not negative. */
    PARAMETER_FLAG,
    PARAMETER_LIST, /* Of texts; its flag may be repeated. */
    PARAMETER_PATH, /* A text that the CLI makes absolute. */
    PARAMETER_JSON,
} ParameterType;

/* A member of an operation's arguments. Its flag is its name with dashes. */
typedef struct {
    const char *name;
    ParameterType type;
    const char *placeholder; /* In help: NAME, N, FILE… */
    const char *help;        /* NULL for one that has no flag. */
    bool positional, required;
} Parameter;

/* A new reference to `given` as the parameter's type, which text is converted to; or NULL. */
json_t *parameter_value(const Parameter *parameter, json_t *given, GError **error);

/* A column of the CLI's table. A key that ends in "_seconds" prints as a duration. A column
 * with no title is a flag, whose key is printed where it is true. */
typedef struct {
    const char *key, *title;
} Column;

enum {
    OPERATION_CHANGES = 1 << 0,  /* Is logged, and answers after its commit. */
    OPERATION_CONTENT = 1 << 1,  /* Shows message content, users, or settings. */
    OPERATION_CONFIRMS = 1 << 2, /* Without "force", only answers {"confirm", "messages"}. */
    OPERATION_STREAMS = 1 << 3,  /* It answers in chunks. */
    OPERATION_STANDBY = 1 << 4,  /* A standby answers it too. */
    OPERATION_LIVE = 1 << 5,     /* Means nothing unless a server is running. */
    OPERATION_STORED = 1 << 6,   /* With no server, it starts from the store and not the file. */
    OPERATION_LOCAL = 1 << 7,    /* Only for the admin socket. */
};

struct Operation {
    const char *name; /* The command's words: "destination list". */
    const char *summary, *details;
    unsigned traits;
    const Parameter *parameters; /* Like `columns`, NULL or ended by a zeroed row. */
    const Column *columns;
    unsigned attribute_kinds; /* The attributes of these kinds (KIND_BIT) are arguments too. */
    bool (*run)(AdminCall *call, GError **error);
};

/* Whether a remote caller must have logged in. */
static inline bool operation_needs_credentials(const Operation *operation)
{
    return operation->traits & (OPERATION_CHANGES | OPERATION_CONTENT);
}

/* The JSON is borrowed. None is called from within admin_call. */
typedef struct {
    /* {"progress": {"done", "total"}}, or an item of a stream. May be NULL. */
    void (*chunk)(void *context, json_t *chunk);
    /* Called once, last, with a result or a BUS_ERROR. The call is then gone. */
    void (*done)(void *context, json_t *result, const GError *error);
    /* While this is true, an export waits and a trace drops events. May be NULL. */
    bool (*congested)(void *context);
} AdminReplies;

typedef struct {
    const char *operation;
    json_t *arguments;   /* An object, or NULL. Numbers and flags may be given as text. */
    const Identity *who; /* NULL holds every role. With no user, only names and statistics. */
    const char *origin;  /* For the log: "uid 0 (root)", "HTTP 127.0.0.1:40312". */
    bool remote;         /* It came over HTTP. */
} AdminRequest;

/* Copies the request. Every failure, an unknown operation included, arrives through `done`. */
AdminCall *admin_call(Admin *admin, const AdminRequest *request, const AdminReplies *replies,
                      void *context);
/* Answers the chunk {"input": true}. False if the call has not asked for any. */
bool admin_input(AdminCall *call, json_t *input);

/* No reply follows. What the call has changed so far stays changed. Not from within a reply. */
void admin_cancel(AdminCall *call);
