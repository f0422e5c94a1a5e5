#include "bridge/net/http_message.h"
#include <http_parser.h>

enum {
    CONTINUE = 0,
    ABORT = -1,
    NO_BODY = 1,
    END_AT_HEAD = 2
}; /* What http-parser's callbacks return. */

enum { FIELDS_MAX = 100 }; /* Each costs far more memory than its bytes. */

typedef struct HttpParsing {
    http_parser parser;
    size_t body_max, head_size;
    bool in_body;
    GHashTable *fields; /* GStrings, by name. */
    GString *name;      /* Of the field being read. */
    GString *value;     /* The same field's, in `fields`; NULL until its name has ended. */
} HttpParsing;

static void free_string(void *string)
{
    g_string_free(string, true);
}

HttpMessage *http_message_new(bool is_request, size_t body_max)
{
    HttpMessage *message = g_new(HttpMessage, 1);
    HttpParsing *parsing = g_new(HttpParsing, 1);

    *message =
        (HttpMessage){.target = g_string_new(NULL), .body = g_string_new(NULL), .parsing = parsing};
    *parsing = (HttpParsing){.body_max = body_max,
                             .fields = name_table_new(g_free, free_string),
                             .name = g_string_new(NULL)};
    http_parser_init(&parsing->parser, is_request ? HTTP_REQUEST : HTTP_RESPONSE);
    parsing->parser.data = message;
    return message;
}

void http_message_free(HttpMessage *message)
{
    if (message == NULL)
        return;
    g_hash_table_unref(message->parsing->fields);
    free_string(message->parsing->name);
    free_string(message->target);
    free_string(message->body);
    g_free(message->parsing);
    g_free(message);
}

static int on_target(http_parser *parser, const char *text, size_t size)
{
    g_string_append_len(((HttpMessage *)parser->data)->target, text, (gssize)size);
    return CONTINUE;
}

static int on_name(http_parser *parser, const char *text, size_t size)
{
    HttpParsing *parsing = ((HttpMessage *)parser->data)->parsing;

    if (g_steal_pointer(&parsing->value))
        g_string_truncate(parsing->name, 0);
    g_string_append_len(parsing->name, text, (gssize)size);
    return parsing->in_body ? ABORT : CONTINUE; /* Trailers would be unbounded. */
}

static int on_value(http_parser *parser, const char *text, size_t size)
{
    HttpParsing *parsing = ((HttpMessage *)parser->data)->parsing;

    if (parsing->value == NULL) {
        const char *name = g_string_ascii_down(parsing->name)->str;
        if ((parsing->value = g_hash_table_lookup(parsing->fields, name)))
            g_string_append_c(parsing->value, ',');
        else
            g_hash_table_insert(parsing->fields, g_strdup(name),
                                parsing->value = g_string_new(NULL));
    }
    g_string_append_len(parsing->value, text, (gssize)size);
    return g_hash_table_size(parsing->fields) > FIELDS_MAX ? ABORT : CONTINUE;
}

/* Any response may come after some of these. */
static bool is_interim(const http_parser *parser)
{
    return parser->status_code / 100 == 1 && parser->status_code != HTTP_STATUS_SWITCHING_PROTOCOLS;
}

static int on_head(http_parser *parser)
{
    HttpMessage *message = parser->data;

    if (is_interim(parser)) {
        message->parsing->value = NULL;
        g_string_truncate(message->parsing->name, 0);
        g_hash_table_remove_all(message->parsing->fields);
        return NO_BODY;
    }

    message->status = parser->status_code;
    message->is_get = parser->method == HTTP_GET;
    message->parsing->in_body = true;
    return message->parsing->body_max == 0 ? END_AT_HEAD : CONTINUE;
}

static int on_body(http_parser *parser, const char *text, size_t size)
{
    HttpMessage *message = parser->data;

    g_string_append_len(message->body, text, (gssize)size);
    return message->body->len > message->parsing->body_max ? ABORT : CONTINUE;
}

static int on_complete(http_parser *parser)
{
    if (is_interim(parser))
        return CONTINUE;
    ((HttpMessage *)parser->data)->complete = true;
    http_parser_pause(parser, true);
    return CONTINUE;
}

const char *http_message_feed(HttpMessage *message, Bytes *input)
{
    static const http_parser_settings CALLS = {.on_url = on_target,
                                               .on_header_field = on_name,
                                               .on_header_value = on_value,
                                               .on_headers_complete = on_head,
                                               .on_body = on_body,
                                               .on_message_complete = on_complete};
    HttpParsing *parsing = message->parsing;
    bool ended = input->size == 0;
    size_t taken =
        http_parser_execute(&parsing->parser, &CALLS, (const char *)input->data, input->size);

    if (!ended)
        *input = (Bytes){input->data + taken, input->size - taken};
    if (message->complete)
        return NULL;
    if (message->body->len > parsing->body_max)
        return "its body is too large";
    if (!parsing->in_body && (parsing->head_size += taken) > HTTP_HEAD_MAX)
        return "its head is over 32 KiB";
    if (g_hash_table_size(parsing->fields) > FIELDS_MAX)
        return "it has over 100 fields";
    if (ended)
        return "it was cut short";
    return parsing->parser.http_errno == HPE_OK
               ? NULL
               : http_errno_description(parsing->parser.http_errno);
}

const char *http_message_field(const HttpMessage *message, const char *name)
{
    GString *value = g_hash_table_lookup(message->parsing->fields, name);

    return value ? g_strchomp(value->str) : NULL;
}

GString *http_get_begin(const HostPort *address)
{
    g_autofree char *host = host_port_format(address);
    GString *request = g_string_new(NULL);

    if (address->port == (address->tls ? 443 : 80))
        *strrchr(host, ':') = '\0';
    g_string_printf(request, "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: busbridge\r\n",
                    address->path ? address->path : "/", host);
    return request;
}
