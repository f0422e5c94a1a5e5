package busbridge.jms.state;

import org.apache.qpid.proton.amqp.UnsignedByte;
import org.apache.qpid.proton.amqp.UnsignedLong;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The last delivery taken for each address and priority. Immutable. */
public final class HighWaterMarks {
    /** Marks stay behind when a closing detach is lost. Past this count the oldest are dropped. */
    private static final int ADDRESSES = 10_000;

    /**
     * By address, least recently used first: lists of [priority, incarnation, id], as on the wire.
     */
    private final Map<Object, Object> byAddress;

    HighWaterMarks(Map<?, ?> encoded) {
        byAddress = new LinkedHashMap<>(encoded);
    }

    Map<?, ?> encoded() {
        return byAddress;
    }

    public List<?> of(String address) {
        return (List<?>) byAddress.getOrDefault(address, Collections.emptyList());
    }

    /** `lastIds` has the id of the last delivery at each priority that was used. */
    public HighWaterMarks after(String address, String incarnation, Map<Byte, Long> lastIds) {
        Map<Object, Object> byPriority = new LinkedHashMap<>();
        for (Object mark : of(address)) {
            byPriority.put(((List<?>) mark).get(0), mark);
        }
        for (Map.Entry<Byte, Long> last : lastIds.entrySet()) {
            UnsignedByte priority = UnsignedByte.valueOf(last.getKey());
            byPriority.put(
                    priority,
                    Arrays.asList(priority, incarnation, UnsignedLong.valueOf(last.getValue())));
        }
        HighWaterMarks next = without(address);
        next.byAddress.put(address, new ArrayList<>(byPriority.values()));
        if (next.byAddress.size() > ADDRESSES) {
            next.byAddress.remove(next.byAddress.keySet().iterator().next());
        }
        return next;
    }

    HighWaterMarks without(String address) {
        HighWaterMarks next = new HighWaterMarks(byAddress);
        next.byAddress.remove(address);
        return next;
    }
}
