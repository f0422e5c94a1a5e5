/* busmodel/routing/mediate.h: runs the `mediations` of the destinations that a route passes.
 *
 * It queues nothing, but lists the sends that stand for the one asked for. publish.h makes all of
 * them in one batch, or none, so a mediation is once only and keeps order. The list depends on the
 * message and the topology alone, so a transaction that was checked gets the same at its commit. */
#pragma once
#include "busmodel/routing/route.h"

enum { MATCHED_BYTES = 1024 }; /* Room for any name and many rules; more are left out. */

typedef struct {
    Route *route;
    Message *message;
    bool has_priority; /* From a rule, which outranks the address. */
} Send;

typedef struct {
    /* See mediation_send. Their messages are references; their routes last as long as the first. */
    guint count;
    Send first;
    GArray *others;              /* Or NULL. */
    char matched[MATCHED_BYTES]; /* "queue 'Orders': rule 1, rule 3"; empty if none did. */
    Route *exception_route;
    char *failure;   /* If set, the one send is a dead letter for this reason. */
    GError *refusal; /* If set, nothing may be sent. */
} Mediation;

/* For a route that has `mediators`. `message` stays as it is, and `mediation` starts zeroed. */
void mediate(Route *route, Message *message, Mediation *mediation);

static inline Send mediation_send(const Mediation *mediation, guint index)
{
    return index == 0 ? mediation->first : g_array_index(mediation->others, Send, index - 1);
}

/* Tells traces, history and the log, just before the sends are made. */
void mediation_report(const Mediation *mediation, const Route *route, const Message *message);
void mediation_clear(Mediation *mediation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Mediation, mediation_clear)

/* Adds a sentence for each rule to the route's `steps`. */
void mediation_explain(const Route *route);
