/* bridge/admin/call.c: the life of a call: checks, steps, the wait for its commit, its answer. */
#include "bridge/admin/call.h"
#include "bridge/admin/samples.h"
#include "bridge/admin/socket.h"

enum { PROGRESS_INTERVAL_US = 500000, CONGESTED_RETRY_US = 2000, PENDING_RETRY_US = 5000 };

static void schedule(AdminCall *call, int microseconds)
{
    evtimer_add(call->timer, &(struct timeval){.tv_usec = microseconds});
}

static void on_commit(Waiter *waiter)
{
    schedule(OWNER_OF(waiter, AdminCall, commit), 0);
}

static bool changes(const AdminCall *call)
{
    return call->operation && call->operation->traits & OPERATION_CHANGES &&
           !call_flag(call, "dry_run") &&
           (!(call->operation->traits & OPERATION_CONFIRMS) || call_flag(call, "force"));
}

/* A call that only counts waits too: sealing the batch gives later messages higher ids. */
static void resume_when_safe(AdminCall *call)
{
    evtimer_del(call->timer);
    if (call->operation->traits & OPERATION_CHANGES && call->broker)
        commit_after(broker_commits(call->broker), &call->commit);
    else
        schedule(call, 0);
}

static void log_change(const AdminCall *call, const char *what)
{
    if (call->identity.user)
        g_message("%s by user '%s' (%s): %s", call->name, call->identity.user, call->origin, what);
    else
        g_message("%s by %s: %s", call->name, call->origin, what);
}

static void call_free(AdminCall *call)
{
    g_queue_unlink(&call->admin->calls, &call->node);
    waiter_cancel(&call->commit);
    event_free(call->timer);
    if (call->state)
        call->free_state(call->state);
    json_decref(call->arguments);
    json_decref(call->input);
    json_decref(call->result);
    g_clear_error(&call->failure);
    identity_clear(&call->identity);
    g_free(call->origin);
    g_free(call->name);
    g_free(call);
}

static void finish(AdminCall *call, const GError *error)
{
    AdminReplies replies = call->replies;
    void *context = call->context;
    json_auto_t *result = error ? NULL : json_incref(call->result);

    if (error && changes(call)) {
        g_autofree char *what = g_strconcat("failed: ", error->message, NULL);
        log_change(call, what);
    }
    call_free(call);
    replies.done(context, result, error);
}

static bool take_step(AdminCall *call, GError **error)
{
    Broker *broker = call->runtime->broker;
    if (broker == NULL)
        return call->step(call, error);
    Actor before = broker_set_actor(broker, (Actor){call->origin, call->identity.user});
    bool ok = call->step(call, error);
    broker_set_actor(broker, before);
    return ok;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    AdminCall *call = context;
    g_autoptr(GError) failure = g_steal_pointer(&call->failure);

    if (call->result || failure) {
        finish(call, failure);
    } else if (call_is_congested(call)) {
        schedule(call, CONGESTED_RETRY_US);
    } else if (!take_step(call, &failure)) {
        /* A failure may say how far the change got, so that much must be safe first. */
        if (!changes(call)) {
            finish(call, failure);
            return;
        }
        call->failure = g_steal_pointer(&failure);
        resume_when_safe(call);
    }
}

static bool check_caller(const AdminCall *call, const Operation *operation, GError **error)
{
    if (call->who && !call->who->user && operation_needs_credentials(operation))
        return bus_fail(error, BUS_ERROR_UNAUTHORIZED, "'%s' needs a login", call->name);
    if (!call->broker && !(operation->traits & OPERATION_STANDBY))
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "this process is a standby; run '%s' on the active one", call->name);
    return true;
}

static bool begin(AdminCall *call, GError **error)
{
    const Operation *operation = call->admin->find(call->name);
    if (!operation) {
        g_autofree char *name = text_quote(call->name);
        return bus_fail(error, BUS_ERROR_NOT_FOUND, "no operation %s", name);
    }
    call->broker = call->runtime->broker;
    if (!check_caller(call, operation, error))
        return false;
    json_t *arguments = arguments_check(operation, call->arguments, error);
    if (!arguments)
        return false;
    json_decref(call->arguments);
    call->arguments = arguments;
    call->operation = operation;
    return operation->run(call, error);
}

AdminCall *admin_call(Admin *admin, const AdminRequest *request, const AdminReplies *replies,
                      void *context)
{
    AdminCall *call = g_new(AdminCall, 1);
    *call = (AdminCall){
        .admin = admin,
        .runtime = admin->runtime,
        .arguments = json_deep_copy(request->arguments),
        .who = request->who ? &call->identity : NULL,
        .identity = identity_copy(request->who),
        .remote = request->remote,
        .name = g_strdup(request->operation),
        .origin = g_strdup(request->origin),
        .replies = *replies,
        .context = context,
        .step = begin,
        .progress_at = g_get_monotonic_time(),
        .timer = evtimer_new(admin->runtime->base, on_timer, call),
        .commit.wake = on_commit,
        .node.data = call,
    };
    g_queue_push_tail_link(&admin->calls, &call->node);
    schedule(call, 0);
    return call;
}

void admin_cancel(AdminCall *call)
{
    if (changes(call) && !call->result)
        log_change(call, "stopped part way, as its caller left");
    call_free(call);
}

void admin_interrupt(Admin *admin)
{
    g_autoptr(GError) error = NULL;
    bus_fail(&error, BUS_ERROR_SYSTEM, "the server stopped serving before the command finished");
    while (admin->calls.head)
        finish(admin->calls.head->data, error);
}

bool call_answer(AdminCall *call, json_t *result)
{
    const char *summary = json_string_value(json_object_get(result, "summary"));
    g_assert(result != NULL);
    if (changes(call))
        log_change(call, summary ? summary : "done");
    call->result = result;
    resume_when_safe(call);
    return true;
}

bool call_answer_summary(AdminCall *call, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    json_t *summary = json_vsprintf(format, values);
    va_end(values);
    return call_answer(call, json_pack("{so*}", "summary", summary));
}

bool call_note(AdminCall *call, const char *note)
{
    json_object_set_new(call->result, "note", json_string(note));
    return true;
}

bool call_ask(AdminCall *call, uint64_t messages, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    json_t *question = json_vsprintf(format, values);
    va_end(values);
    return call_answer(
        call, json_pack("{so? sI}", "confirm", question, "messages", (json_int_t)messages));
}

bool call_continue_after_commit(AdminCall *call, CallStep *step)
{
    call->step = step;
    commit_after(broker_commits(call->broker), &call->commit);
    return true;
}

bool call_continue(AdminCall *call, CallStep *step)
{
    call->step = step;
    resume_when_safe(call);
    return true;
}

bool call_continue_in(AdminCall *call, CallStep *step, int microseconds)
{
    call->step = step;
    schedule(call, microseconds);
    return true;
}

bool call_continue_with_input(AdminCall *call, CallStep *step)
{
    call->step = step;
    call->wants_input = true;
    call_send(call, json_pack("{sb}", "input", true));
    return true;
}

bool admin_input(AdminCall *call, json_t *input)
{
    if (!call->wants_input || input == NULL)
        return false;
    call->wants_input = false;
    json_decref(call->input);
    call->input = json_incref(input);
    resume_when_safe(call);
    return true;
}

bool call_retry_if_pending(AdminCall *call, CallStep *step, GError **error)
{
    if (!g_error_matches(*error, BUS_ERROR, BUS_ERROR_PENDING))
        return false;
    g_clear_error(error);
    return call_continue_in(call, step, PENDING_RETRY_US);
}

void call_send(AdminCall *call, json_t *chunk)
{
    if (call->replies.chunk)
        call->replies.chunk(call->context, chunk);
    json_decref(chunk);
}

void call_progress(AdminCall *call, uint64_t done, uint64_t total)
{
    int64_t now = g_get_monotonic_time();
    if (now - call->progress_at < PROGRESS_INTERVAL_US)
        return;
    call->progress_at = now;
    call_send(call, json_pack("{s{sI sI}}", "progress", "done", (json_int_t)done, "total",
                              (json_int_t)MAX(done, total)));
}

bool call_is_congested(const AdminCall *call)
{
    return call->replies.congested && call->replies.congested(call->context);
}

Admin *admin_new(Runtime *runtime, const Operation *(*find)(const char *name), bool listen,
                 GError **error)
{
    g_autofree Admin *admin = g_new0(Admin, 1);
    admin->runtime = runtime;
    admin->find = find;
    if (listen && !(admin->socket = admin_socket_new(admin, error)))
        return NULL;
    if (listen)
        admin->samples = samples_new(runtime);
    return g_steal_pointer(&admin);
}

void admin_free(Admin *admin)
{
    admin_interrupt(admin);
    if (admin->socket)
        admin_socket_free(admin->socket);
    g_clear_pointer(&admin->samples, samples_free);
    g_free(admin);
}
