/* bridge/foreign/interest_sender.h: both ends of the control link, on which a bus says what topics
 * it wants. */
#pragma once
#include "bridge/foreign/foreign_link.h"

/* A managed link, freed with its link. */
InterestSender *interest_sender_new(ForeignLink *foreign_link);

/* Tells the foreign bus soon, if the interest has changed. */
void interest_sender_announce(InterestSender *interest_sender);
/* The same, even if it has not. */
void interest_sender_repeat(InterestSender *interest_sender);
/* Tells it at once, if it can be reached, that nothing is wanted. */
void interest_sender_withdraw(InterestSender *interest_sender);

/* Answers a peer's attach of the control link. */
bool interest_sender_serve(Peer *peer, const Attach *attach);
