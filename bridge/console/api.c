/* bridge/console/api.c: the admin operations over HTTP: "destination list" is
 * /api/v1/destination/list, with its arguments in the query or in a JSON body. */
#include "bridge/console/request.h"
#include "bridge/operations/operations.h"
#include "busmodel/security/access.h"

static bool is_offered(const Operation *operation)
{
    return !(operation->traits & (OPERATION_STREAMS | OPERATION_LOCAL));
}

/* The attributes that are arguments too, each with the kinds of definition that take it. */
static json_t *describe_attributes(unsigned kinds)
{
    json_t *rows = json_array();
    for (const Attribute *attribute = ATTRIBUTES; attribute->name; attribute++) {
        if (!(attribute->kinds & kinds))
            continue;
        json_t *takers = json_array();
        json_t *choices =
            attribute->type == ATTRIBUTE_FLAG ? json_pack("[ss]", "true", "false") : json_array();
        for (DefinitionKind kind = 0; kind < DEFINITION_KINDS; kind++)
            if (attribute->kinds & kinds & KIND_BIT(kind))
                json_array_append_new(takers, json_string(definition_kind_name(kind)));
        for (const char *const *choice = attribute->choices; choice && *choice; choice++)
            json_array_append_new(choices, json_string(*choice));
        json_array_append_new(rows,
                              json_pack("{ss so so sb ss? ss}", "name", attribute->name, "kinds",
                                        takers, "choices", choices, "required", attribute->required,
                                        "default", attribute->fallback, "help", attribute->help));
    }
    return rows;
}

static json_t *describe(const Operation *operation)
{
    static const char *const TYPES[] = {
        [PARAMETER_TEXT] = "string", [PARAMETER_NUMBER] = "integer", [PARAMETER_FLAG] = "boolean",
        [PARAMETER_LIST] = "array",  [PARAMETER_PATH] = "string",    [PARAMETER_JSON] = "object",
    };
    json_t *parameters = json_array();
    for (const Parameter *each = operation->parameters; each && each->name; each++)
        json_array_append_new(parameters, json_pack("{ss ss sb ss?}", "name", each->name, "type",
                                                    TYPES[each->type], "required", each->required,
                                                    "help", each->help));
    g_autofree char *path = g_strconcat(API_PATH "/", operation->name, NULL);
    return json_pack("{ss ss sb sb ss so so}", "path", g_strdelimit(path, " ", '/'), "method",
                     operation->traits & OPERATION_CHANGES ? "POST" : "GET", "login",
                     operation_needs_credentials(operation), "confirms",
                     (operation->traits & OPERATION_CONFIRMS) != 0, "summary", operation->summary,
                     "parameters", parameters, "attributes",
                     describe_attributes(operation->attribute_kinds));
}

static void serve_index(Request *request)
{
    json_auto_t *operations = json_array();
    for (const Operation *const *each = admin_operations; *each; each++)
        if (is_offered(*each))
            json_array_append_new(operations, describe(*each));
    json_auto_t *index = json_pack("{ss? sO}", "user", request->who.user, "operations", operations);
    request_reply_json(request, HTTP_OK, index);
}

static bool takes_list(const Operation *operation, const char *name)
{
    for (const Parameter *each = operation->parameters; each && each->name; each++)
        if (strcmp(each->name, name) == 0)
            return each->type == PARAMETER_LIST;
    return false;
}

static bool add_argument(json_t *arguments, const Operation *operation, const char *name,
                         const char *value, GError **error)
{
    json_t *earlier = json_object_get(arguments, name);
    if (earlier && !takes_list(operation, name))
        return bus_fail(error, BUS_ERROR_INVALID, "'%s' is given twice", name);
    if (earlier)
        json_array_append_new(earlier, json_string(value));
    else
        json_object_set_new(arguments, name,
                            json_pack(takes_list(operation, name) ? "[s]" : "s", value));
    return true;
}

static bool add_query(json_t *arguments, const Operation *operation, const char *query,
                      GError **error)
{
    GUriParamsIter at;
    g_uri_params_iter_init(&at, query ? query : "", -1, "&", G_URI_PARAMS_WWW_FORM);
    for (;;) {
        g_autofree char *name = NULL;
        g_autofree char *value = NULL;
        if (!g_uri_params_iter_next(&at, &name, &value, error))
            return *error == NULL;
        if (!add_argument(arguments, operation, name, value, error))
            return false;
    }
}

static json_t *read_arguments(const Request *request, const Operation *operation, GError **error)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request->http);
    size_t size = evbuffer_get_length(body);
    json_error_t problem;
    json_auto_t *arguments = json_loadb(size ? (const char *)evbuffer_pullup(body, -1) : "{}",
                                        size ? size : 2, JSON_REJECT_DUPLICATES, &problem);
    if (!json_is_object(arguments)) {
        bus_fail(error, BUS_ERROR_INVALID, "the body is not a JSON object: %s",
                 arguments ? "it is an array" : problem.text);
        return NULL;
    }
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request->http));
    if (add_query(arguments, operation, query, error))
        return json_incref(arguments);
    g_prefix_error(error, "bad query: ");
    return NULL;
}

static int status_for(const Request *request, const GError *error)
{
    switch ((BusError)error->code) {
    case BUS_ERROR_INVALID:
    case BUS_ERROR_MALFORMED:
    case BUS_ERROR_LIMIT:
        return HTTP_BADREQUEST;
    case BUS_ERROR_NOT_FOUND:
        return HTTP_NOTFOUND;
    case BUS_ERROR_UNAUTHORIZED:
        return request_is_logged_in(request) ? HTTP_FORBIDDEN : HTTP_UNAUTHORIZED;
    case BUS_ERROR_NOT_ALLOWED:
    case BUS_ERROR_IN_USE:
    case BUS_ERROR_FULL:
        return HTTP_CONFLICT;
    default:
        return HTTP_INTERNAL;
    }
}

static void on_done(void *context, json_t *result, const GError *error)
{
    Request *request = context;
    if (error)
        request_fail(request, status_for(request, error), "%s", error->message);
    else
        request_reply_json(request, HTTP_OK, result ? result : json_null());
}

static void call(Request *request, const Operation *operation)
{
    static const AdminReplies REPLIES = {.done = on_done};
    g_autoptr(GError) error = NULL;
    json_auto_t *arguments = read_arguments(request, operation, &error);
    if (arguments == NULL) {
        request_fail(request, HTTP_BADREQUEST, "%s", error->message);
        return;
    }
    g_autofree char *origin = request->account
                                  ? g_strdup_printf("%s over %s", request->account, request->origin)
                                  : g_strdup(request->origin);
    AdminRequest wanted = {operation->name, arguments, request_caller(request), origin, true};
    request->call = admin_call(request->http_listener->admin, &wanted, &REPLIES, request);
}

/* No form can send this type, so another site's page needs a permission that we never give. */
static bool has_json_type(const Request *request)
{
    const char *type = request_header(request, "Content-Type");
    return type && g_regex_match_simple("^application/json\\s*(;|$)", type,
                                        G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

void api_serve(Request *request)
{
    const Runtime *runtime = request->http_listener->runtime;
    const char *rest = request->path + strlen(API_PATH);
    if (strlen(rest) <= 1) {
        serve_index(request);
        return;
    }
    g_autofree char *name = g_strdelimit(g_strdup(rest + 1), "/", ' ');
    const Operation *operation = admin_operation(name);
    bool posted = evhttp_request_get_command(request->http) == EVHTTP_REQ_POST;

    if (operation == NULL)
        request_fail(request, HTTP_NOTFOUND, "no such operation; " API_PATH " lists them");
    else if (!is_offered(operation))
        request_fail(request, HTTP_FORBIDDEN, "'%s' is only on the command line", name);
    else if (!posted && (operation->traits & OPERATION_CHANGES))
        request_fail(request, HTTP_BADMETHOD, "'%s' changes things, so it needs POST", name);
    else if (!(runtime->broker || (operation->traits & OPERATION_STANDBY)))
        request_fail(request, HTTP_SERVUNAVAIL, "this process is a standby");
    else if (operation_needs_credentials(operation) && !request_is_logged_in(request))
        request_fail(request, HTTP_UNAUTHORIZED, "'%s' needs a login%s", name,
                     runtime->broker && !access_enforced(runtime->broker)
                         ? ", and no user exists: run 'busbridge console' for a browser, or "
                           "'busbridge user add NAME'"
                         : "");
    else if (posted && !has_json_type(request))
        request_fail(request, HTTP_UNSUPPORTED_TYPE, "send Content-Type: application/json");
    else
        call(request, operation);
}
