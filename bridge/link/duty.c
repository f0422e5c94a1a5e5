/* bridge/link/duty.c: attaches one AMQP link, and again after each detach. */
#include "bridge/link/link.h"

enum { BACKOFF_FIRST = 100, BACKOFF_LONGEST = 8000 };

int64_t backoff_milliseconds(unsigned failures)
{
    int32_t ceiling = MIN(BACKOFF_FIRST << MIN(failures, 10), BACKOFF_LONGEST);
    return g_random_int_range(ceiling / 2, ceiling + 1);
}

void timer_start(struct event *timer, int64_t milliseconds)
{
    struct timeval delay = {milliseconds / 1000, milliseconds % 1000 * 1000};
    evtimer_add(timer, &delay);
}

char *refusal_text(const char *condition, const char *description)
{
    if (condition != NULL && description != NULL && description[0] != '\0')
        return g_strdup_printf("%s (%s)", description, condition);
    return g_strdup(condition ? condition : description ? description : "no reason given");
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    Duty *duty = context;
    Link *link = duty->link;

    if (duty->endpoint != NULL || !link_is_up(link))
        return;
    if (link->kind->begins_once && peer_lost_its_session(link->peer))
        peer_close(link->peer, NULL, "the far side ended its only session");
    else
        duty->calls->start(duty);
}

void duty_init(Duty *duty, const DutyCalls *calls, Link *link, char *label, Definition *definition)
{
    *duty = (Duty){.calls = calls,
                   .link = link,
                   .label = label,
                   .definition = definition ? definition_ref(definition) : NULL,
                   .timer = evtimer_new(link->links->server->base, on_timer, duty),
                   .link_link.data = duty};
    g_queue_push_tail_link(&link->duties, &duty->link_link);
    duty_start_soon(duty);
}

void duty_clear(Duty *duty)
{
    if (duty->endpoint != NULL)
        endpoint_end(duty->endpoint, false, NULL, NULL);
    g_queue_unlink(&duty->link->duties, &duty->link_link);
    event_free(duty->timer);
    g_clear_pointer(&duty->definition, definition_unref);
    g_free(duty->label);
    g_free(duty->error);
}

void duty_start_soon(Duty *duty)
{
    timer_start(duty->timer, 0);
}

pn_link_t *duty_attach(Duty *duty, Endpoint *endpoint, bool sends, const char *name)
{
    duty->endpoint = endpoint;
    return peer_new_link(duty->link->peer, duty->link->kind->sessions, sends, name);
}

void duty_opened(Duty *duty)
{
    duty->working = true;
    duty->link->failures = 0;
    duty_recovered(duty);
}

void duty_recovered(Duty *duty)
{
    g_clear_pointer(&duty->error, g_free);
}

void duty_fail(Duty *duty, const char *text)
{
    if (g_strcmp0(duty->error, text) == 0)
        return;
    g_free(duty->error);
    duty->error = g_strdup(text);
    link_fail(duty->link, "%s: %s", duty->label, text);
}

void duty_retry(Duty *duty)
{
    duty->working = false;
    timer_start(duty->timer, backoff_milliseconds(duty->failures++));
}

void duty_ended(Duty *duty, Ending ending, const pn_condition_t *why)
{
    pn_condition_t *condition = (pn_condition_t *)why; /* Proton's getters take no const. */

    duty->endpoint = NULL;
    if (condition != NULL && ending != ENDING_LOST) {
        g_autofree char *text =
            refusal_text(pn_condition_get_name(condition), pn_condition_get_description(condition));
        duty_fail(duty, text);
    }
    duty_retry(duty);
}
