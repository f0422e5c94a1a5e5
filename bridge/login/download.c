#include "bridge/login/download.h"
#include "bridge/net/http_message.h"

enum { HTTP_STATUS_OK = 200, READ_SIZE = 16 << 10 };

struct Download {
    DownloadDone *done;
    void *context;
    Connecting *connecting;
    Stream *stream;
    GString *request; /* What is left to write. */
    HttpMessage *response;
};

void download_cancel(Download *download)
{
    connect_free(download->connecting);
    stream_free(download->stream);
    g_string_free(download->request, true);
    http_message_free(download->response);
    g_free(download);
}

/* `failure` is NULL on success. */
static void finish(void *context, const char *failure)
{
    Download *download = context;

    download->done(download->context, failure ? NULL : download->response->body, failure);
    download_cancel(download);
}

static void read_response(Download *download)
{
    HttpMessage *response = download->response;
    uint8_t buffer[READ_SIZE];
    ssize_t got = stream_read(download->stream, buffer, sizeof buffer);
    if (got == 0)
        return;

    const char *fault = http_message_feed(response, &(Bytes){buffer, MAX(got, 0)});
    g_autofree char *failure = NULL;
    if (fault)
        failure = got < 0 ? g_strdup(stream_error(download->stream))
                          : g_strconcat("the answer is not usable: ", fault, NULL);
    else if (response->complete && response->status != HTTP_STATUS_OK)
        failure = g_strdup_printf("the answer has HTTP status %u", response->status);
    if (failure || response->complete)
        finish(download, failure);
}

static void advance(void *context, bool readable, bool writable)
{
    Download *download = context;
    GString *request = download->request;
    ssize_t written = request->len ? stream_write(download->stream, request->str, request->len) : 0;

    if (written < 0) {
        finish(download, stream_error(download->stream));
        return;
    }
    g_string_erase(request, 0, written);
    stream_want(download->stream, request->len == 0, request->len > 0);
    if (readable)
        read_response(download);
}

static void on_connected(void *context, Stream *stream)
{
    Download *download = context;

    download->stream = stream;
    stream_set_callback(stream, advance, download);
    advance(download, false, true);
}

Download *download_start(struct event_base *base, const ConnectRequest *request, size_t size_max,
                         DownloadDone *done, void *context)
{
    static const ConnectCalls CALLS = {on_connected, finish};
    Download *download = g_new(Download, 1);

    *download = (Download){
        .done = done,
        .context = context,
        .request = g_string_append(http_get_begin(request->address), "Connection: close\r\n\r\n"),
        .response = http_message_new(false, size_max),
        .connecting = connect_start(base, request, NULL, &CALLS, download),
    };
    return download;
}
