/* bridge/login/download.h: gets one small document over HTTP, without blocking. */
#pragma once
#include "bridge/net/connect.h"

typedef struct Download Download;

/* `body` is borrowed; or it is NULL and `failure` says why. Called once, never from within
 * download_start; the Download is then gone. */
typedef void DownloadDone(void *context, const GString *body, const char *failure);

/* It follows no redirect. */
Download *download_start(struct event_base *base, const ConnectRequest *request, size_t size_max,
                         DownloadDone *done, void *context);
void download_cancel(Download *download);
