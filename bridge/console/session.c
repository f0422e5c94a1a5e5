/* bridge/console/session.c: /api/v1/session: who the caller is and what they may do, and logging a
 * browser in and out. */
#include "bridge/admin/stats.h"
#include "bridge/console/request.h"
#include "busmodel/routing/route.h"
#include "busmodel/security/sessions.h"

static void answer_token(Request *request, char *token)
{
    json_auto_t *body = json_pack("{ss}", "token", token);
    g_free(token);
    request_reply_json(request, HTTP_OK, body);
}

static void redeem_link(Request *request, Broker *broker, const char *link)
{
    char *token = session_redeem_link(broker, link);
    if (token)
        answer_token(request, token);
    else
        request_fail(request, HTTP_UNAUTHORIZED,
                     "this login link was used or is too old; 'busbridge console' prints another");
}

static bool is_post_to(const Request *request, const char *path)
{
    return evhttp_request_get_command(request->http) == EVHTTP_REQ_POST &&
           g_str_equal(request->path, path);
}

bool session_identify(Request *request)
{
    Broker *broker = request->http_listener->runtime->broker;
    const char *token = request_credentials(request, "Session"),
               *link = request_credentials(request, "Link");
    Session session;

    if (link && is_post_to(request, SESSION_PATH "/open")) {
        redeem_link(request, broker, link);
    } else if (token == NULL) {
        return false;
    } else if (!session_find(broker, token, &session)) {
        request_fail(request, HTTP_UNAUTHORIZED, "your login has ended");
    } else {
        if (session.local)
            request->account = g_strdup(session.who.user);
        else
            request->who = identity_copy(&session.who);
        request->serve(request);
    }
    return true;
}

/* An alias may leave the decision to its target, so this follows the route. */
static bool may_send(const Identity *who, Bus *bus, const char *name)
{
    g_autofree char *address = address_format(PREFIX_QUEUE, name, NULL, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(Route) route =
        route_resolve(bus, who, &(RouteRequest){.role = ROLE_SEND, .address = address}, &error);
    return route || error->code != BUS_ERROR_UNAUTHORIZED;
}

static json_t *roles_on(const Identity *who, Bus *bus, Definition *definition)
{
    size_t length = definition ? 1 : 0;
    return json_pack("{sb sb}", "browse",
                     access_check(bus, who, ROLE_BROWSE, &definition, length, NULL, NULL), "send",
                     definition && definition->kind == DEFINITION_ALIAS
                         ? may_send(who, bus, definition->name)
                         : access_check(bus, who, ROLE_SEND, &definition, length, NULL, NULL));
}

static bool may_differ(const Definition *definition)
{
    return definition->kind == DEFINITION_ALIAS ||
           json_object_get(definition->attributes, "senders") ||
           json_object_get(definition->attributes, "browsers");
}

/* "destinations" has those whose roles differ from the bus's. */
static json_t *describe_roles(const Identity *who, Bus *bus, bool administers)
{
    json_t *roles = roles_on(who, bus, NULL), *differing = json_object();
    EACH_VALUE (Destination, destination, bus->destinations) {
        Definition *definition = destination->definition;
        json_auto_t *own =
            who && definition && may_differ(definition) ? roles_on(who, bus, definition) : NULL;
        if (own && !json_equal(own, roles))
            json_object_set(differing, destination->name, own);
    }
    json_object_set_new(roles, "administer", json_boolean(administers));
    json_object_set_new(roles, "destinations", differing);
    return roles;
}

static void describe(Request *request, const Broker *broker)
{
    const Identity *who = request_caller(request);
    json_t *buses = json_object();
    bool hides = false;

    if (broker && request_is_logged_in(request)) {
        EACH_VALUE (Bus, bus, broker_buses(broker)) {
            bool administers = access_check(bus, who, ROLE_ADMINISTER, NULL, 0, NULL, NULL);
            if (administers || access_check(bus, who, ROLE_CONNECT, NULL, 0, NULL, NULL))
                json_object_set_new(buses, bus->name, describe_roles(who, bus, administers));
            else
                hides = true;
        }
    }
    json_auto_t *body = json_pack("{so sb sb}", "buses", buses, "hides_buses", hides, "users_exist",
                                  broker && access_enforced(broker));
    row_put_text(body, "name", request->account ? request->account : request->who.user);
    request_reply_json(request, HTTP_OK, body);
}

void session_serve(Request *request)
{
    Broker *broker = request->http_listener->runtime->broker;
    const char *token = request_credentials(request, "Session");

    if (g_str_equal(request->path, SESSION_PATH)) {
        describe(request, broker);
    } else if (broker == NULL) {
        request_fail(request, HTTP_SERVUNAVAIL, "this process is a standby");
    } else if (is_post_to(request, SESSION_PATH "/close")) {
        session_close(broker, token);
        request_reply_json(request, HTTP_OK, json_null());
    } else if (!is_post_to(request, SESSION_PATH "/open")) {
        request_fail(request, HTTP_NOTFOUND, "POST to " SESSION_PATH "/open or /close");
    } else if (token || !request->who.user) {
        request_fail(request, HTTP_UNAUTHORIZED,
                     "a session starts from a password or a login link");
    } else {
        answer_token(request, session_open(broker, &request->who));
    }
}
