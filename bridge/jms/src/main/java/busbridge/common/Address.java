package busbridge.common;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A destination in the URI form that busbridge shares with the service integration bus. */
public final class Address {
    private static final Pattern PREFIX = Pattern.compile("(queue|topic|dsub)://");

    public static final String ENGINE = "engine";
    private static final List<String> OPTIONS = Arrays.asList("CCSID", ENGINE, "targetClient");

    public final boolean isTopic;
    public final String name;
    public final String bus, topicSpace; // Null when absent.

    /** The properties that matter only to a JMS provider, sorted by name. */
    public final Map<String, String> options;

    public Address(boolean isTopic, String name, String bus, String topicSpace) {
        this(isTopic, name, bus, topicSpace, Collections.emptyMap());
    }

    public Address(
            boolean isTopic,
            String name,
            String bus,
            String topicSpace,
            Map<String, String> options) {
        this.options = options;
        this.isTopic = isTopic;
        this.name = name;
        this.bus = bus;
        this.topicSpace = topicSpace;
    }

    /** `bareIsTopic` gives the type of an address without a prefix. */
    public static Address parse(String text, boolean bareIsTopic) {
        Matcher prefix = PREFIX.matcher(text);
        boolean prefixed = prefix.lookingAt();
        boolean isTopic = prefixed ? !prefix.group(1).equals("queue") : bareIsTopic;
        int start = prefixed ? prefix.end() : 0;
        if (prefixed && !isTopic && text.startsWith("/", start)) {
            start++; // queue:///NAME
        }

        StringBuilder part = new StringBuilder();
        int at = readUntil('?', text, start, part);
        String name = part.toString(), bus = null, topicSpace = null;
        Map<String, String> options = new TreeMap<>();
        while (at < text.length()) {
            at = readUntil('&', text, at + 1, part);
            String[] pair = part.toString().split("=", 2);
            if (pair.length < 2 || pair[1].isEmpty()) {
                continue;
            }
            name = pair[0].equals(isTopic ? "topicName" : "queueName") ? pair[1] : name;
            bus = pair[0].equals("busName") ? pair[1] : bus;
            topicSpace = pair[0].equals("topicSpace") ? pair[1] : topicSpace;
            if (OPTIONS.contains(pair[0])) {
                options.put(pair[0], pair[1]);
            }
        }
        return new Address(isTopic, name, bus, topicSpace, options);
    }

    public static boolean hasPrefix(String text) {
        return PREFIX.matcher(text).lookingAt();
    }

    public Address withBus(String otherBus) {
        return new Address(isTopic, name, otherBus, topicSpace, options);
    }

    public Address withOption(String key, String value) {
        Map<String, String> more = new TreeMap<>(options);
        more.put(key, value);
        return new Address(isTopic, name, bus, topicSpace, more);
    }

    public Address withoutOptions() {
        return new Address(isTopic, name, bus, topicSpace);
    }

    @Override
    public String toString() {
        StringBuilder text = new StringBuilder(isTopic ? "topic://" : "queue://");
        appendEscaped(text, name, isTopic ? "\\?" : "\\?/");
        int query = text.length();
        appendProperty(text, query, "busName", bus);
        appendProperty(text, query, "topicSpace", topicSpace);
        options.forEach((key, value) -> appendProperty(text, query, key, value));
        return text.toString();
    }

    private static void appendProperty(StringBuilder text, int query, String key, String value) {
        if (value != null) {
            text.append(text.length() == query ? '?' : '&').append(key).append('=');
            appendEscaped(text, value, "\\&");
        }
    }

    /** Fills `part` with the unescaped text before `end`, and returns where that ends. */
    private static int readUntil(char end, String text, int at, StringBuilder part) {
        part.setLength(0);
        for (; at < text.length() && text.charAt(at) != end; at++) {
            if (text.charAt(at) == '\\' && at + 1 < text.length()) {
                at++;
            }
            part.append(text.charAt(at));
        }
        return at;
    }

    private static void appendEscaped(StringBuilder text, String part, String special) {
        for (char character : part.toCharArray()) {
            text.append(special.indexOf(character) < 0 ? "" : "\\").append(character);
        }
    }
}
