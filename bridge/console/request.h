/* bridge/console/request.h: one HTTP request, from its arrival to its reply. */
#pragma once
#include "bridge/admin/admin.h"
#include "bridge/login/login.h"
#include <event2/buffer.h>
#include <event2/http.h>

enum {
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_CONFLICT = 409,
    HTTP_UNSUPPORTED_TYPE = 415,
    HTTP_TOO_MANY = 429,
};

/* What requests need to know of their listener. */
typedef struct {
    Runtime *runtime;
    Admin *admin;
    HostPort address;
    GQueue requests; /* Those under way. */
} HttpListener;

typedef struct Request {
    HttpListener *http_listener;
    struct evhttp_request *http; /* NULL once answered by requests_abandon. */
    const char *path;
    char *host, *origin; /* The client's IP address; the same with its port, for the log. */
    Identity who;
    char *account; /* In place of a user: the local account whose login link it used. */
    void (*serve)(struct Request *request);
    Login *login;
    AdminCall *call;
    GList node;
} Request;

/* evhttp's callback, with an HttpListener. */
void request_arrive(struct evhttp_request *http, void *http_listener);

/* Answers the listener's requests with 503. With `cancel`, their work stops too; otherwise an
 * operation runs on, as it may be the one that is calling. */
void requests_abandon(HttpListener *http_listener, bool cancel);

const char *request_header(const Request *request, const char *name);
/* What follows `scheme` in its Authorization header; NULL if it has another or none. */
const char *request_credentials(const Request *request, const char *scheme);

static inline bool request_is_logged_in(const Request *request)
{
    return request->who.user || request->account;
}

static inline const Identity *request_caller(const Request *request)
{
    return request->account ? NULL : &request->who;
}

/* Each of these ends the request and frees it. The first sends the output buffer. */
void request_reply(Request *request, int status, const char *content_type);
void request_reply_json(Request *request, int status, const json_t *body);
void request_fail(Request *request, int status, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* origin.c: NULL, or why its Host or Origin header shows that another site sent it. */
const char *request_check_origin(const Request *request);

#define API_PATH "/api/v1"
void api_serve(Request *request);
void metrics_serve(Request *request);

#define SESSION_PATH API_PATH "/session"
void session_serve(Request *request);
/* If its credentials are a session's or a login link's, serves or refuses it; otherwise false. */
bool session_identify(Request *request);

/* A file of page/, compiled in by assets.cmake. The table ends with a zeroed row. */
typedef struct {
    const char *path, *content_type;
    Bytes content;
} Asset;
extern const Asset console_assets[];
