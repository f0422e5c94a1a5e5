package busbridge.jms;

import org.apache.qpid.proton.amqp.UnsignedByte;
import org.apache.qpid.proton.amqp.UnsignedLong;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The last delivery taken on each lane at each priority level. Immutable. */
final class Marks {
    /** A lane's marks stay behind if its closing detach is lost; the oldest go beyond this. */
    private static final int LANES = 10_000;

    /** By address, least recently used first: lists of [level, run, id], as on the wire. */
    private final Map<Object, Object> lanes;

    Marks(Map<?, ?> encoded) {
        lanes = new LinkedHashMap<>(encoded);
    }

    Map<?, ?> encoded() {
        return lanes;
    }

    List<?> of(String address) {
        return (List<?>) lanes.getOrDefault(address, Collections.emptyList());
    }

    Marks after(Lane lane, List<Lane.Arrival> batch) {
        Map<Object, Object> byLevel = new LinkedHashMap<>();
        for (Object mark : of(lane.address)) {
            byLevel.put(((List<?>) mark).get(0), mark);
        }
        for (Lane.Arrival arrival : batch) {
            UnsignedByte level = UnsignedByte.valueOf(arrival.level);
            byLevel.put(level, Arrays.asList(level, lane.run, UnsignedLong.valueOf(arrival.id)));
        }
        Marks next = without(lane.address);
        next.lanes.put(lane.address, new ArrayList<>(byLevel.values()));
        if (next.lanes.size() > LANES) {
            next.lanes.remove(next.lanes.keySet().iterator().next());
        }
        return next;
    }

    Marks without(String address) {
        Marks next = new Marks(lanes);
        next.lanes.remove(address);
        return next;
    }
}
