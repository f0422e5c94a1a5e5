/* bridge/link/herald.h: both ends of the control link, on which a bus says what topics it wants. */
#pragma once
#include "bridge/link/link.h"

/* A duty, freed with its link. */
Herald *herald_new(Link *link);

/* Tells the far bus soon, if the interest has changed. */
void herald_announce(Herald *herald);
/* The same, even if it has not. */
void herald_repeat(Herald *herald);
/* Tells it at once, if it can be reached, that nothing is wanted. */
void herald_withdraw(Herald *herald);

/* Answers a peer's attach of the control link. */
bool herald_serve(Peer *peer, pn_link_t *link);
