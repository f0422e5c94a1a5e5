#include "bridge/listener/accepting.h"
#include <event2/event.h>
#include <sys/resource.h>

enum { DESCRIPTORS_RESERVED = 32, PAUSE_US = 20 * 1000 };

bool accept_has_room(int socket, const char *where)
{
    struct rlimit limit;

    /* Descriptors are given out lowest first, so a high one shows that few are left. */
    getrlimit(RLIMIT_NOFILE, &limit);
    if ((rlim_t)socket + DESCRIPTORS_RESERVED < limit.rlim_cur)
        return true;
    g_warning("refused a client on %s: out of file descriptors (the limit is %ju)", where,
              (uintmax_t)limit.rlim_cur);
    return false;
}

static void resume(evutil_socket_t unused, short what, void *listener)
{
    evconnlistener_enable(listener);
}

/* The timer is kept by the listener's address, as evhttp takes a listener's only context. */
void accept_pause(struct evconnlistener *listener)
{
    struct event *timer = evtimer_new(evconnlistener_get_base(listener), resume, listener);

    g_dataset_set_data_full(listener, "pause", timer, (GDestroyNotify)event_free);
    evconnlistener_disable(listener);
    evtimer_add(timer, &(struct timeval){.tv_usec = PAUSE_US});
}

void accept_cancel_pause(struct evconnlistener *listener)
{
    if (listener)
        g_dataset_destroy(listener);
}
