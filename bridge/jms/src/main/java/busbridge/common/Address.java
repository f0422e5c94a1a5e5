package busbridge.common;

import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A destination in the URI form that busbridge shares with the service integration bus. */
public final class Address {
    private static final Pattern PREFIX = Pattern.compile("(queue|topic|dsub)://");

    public final boolean isTopic;
    public final String name;
    public final String bus, topicSpace; // Null when absent.

    public Address(boolean isTopic, String name, String bus, String topicSpace) {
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
        while (at < text.length()) {
            at = readUntil('&', text, at + 1, part);
            String[] pair = part.toString().split("=", 2);
            if (pair.length < 2 || pair[1].isEmpty()) {
                continue;
            }
            name = pair[0].equals(isTopic ? "topicName" : "queueName") ? pair[1] : name;
            bus = pair[0].equals("busName") ? pair[1] : bus;
            topicSpace = pair[0].equals("topicSpace") ? pair[1] : topicSpace;
        }
        return new Address(isTopic, name, bus, topicSpace);
    }

    public static boolean hasPrefix(String text) {
        return PREFIX.matcher(text).lookingAt();
    }

    public Address withBus(String otherBus) {
        return new Address(isTopic, name, otherBus, topicSpace);
    }

    @Override
    public String toString() {
        StringBuilder text = new StringBuilder(isTopic ? "topic://" : "queue://");
        appendEscaped(text, name, isTopic ? "\\?" : "\\?/");
        if (bus != null) {
            appendEscaped(text.append("?busName="), bus, "\\&");
        }
        if (topicSpace != null) {
            appendEscaped(
                    text.append(bus == null ? '?' : '&').append("topicSpace="), topicSpace, "\\&");
        }
        return text.toString();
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
