/* tests/powercut/history.h: checks that the stored history and the queues agree. */
#pragma once
#include "busmodel/bus/bus.h"

/* Just after a load. A difference is a finding; false if the store cannot be read. */
bool history_agrees(Broker *broker, const char *folder, GError **error);
