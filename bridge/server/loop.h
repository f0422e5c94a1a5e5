/* bridge/server/loop.h: the state of the event loop, shared by server.c and loop.c. */
#pragma once
#include "bridge/server/server.h"

typedef struct ServerLoop {
    struct event *store_news, *timer, *signals[3];
    int64_t timer_at;    /* Monotonic milliseconds; 0 when not set. */
    int64_t lazy_since;  /* When a batch that nobody waits for was first seen. */
    int64_t usable_disk; /* As the store last said; the budget reads it. */
    bool committing, stalled;
    bool busy; /* Work is left, so the next iteration must not wait. */
    bool stopping, fenced;
    GError *failure; /* Of the store. Nothing is accepted or committed after it. */
} ServerLoop;

void server_loop_start(Server *server);
void server_loop_free(ServerLoop *loop);
/* Sets the timer that ends a wait for events. */
void server_wake_in(Server *server, int64_t milliseconds);
/* Logs changes in the store's state, and has producers wait while it cannot take more. */
void server_watch_store(Server *server);
