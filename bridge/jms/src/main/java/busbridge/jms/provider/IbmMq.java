package busbridge.jms.provider;

import busbridge.common.Address;

import java.util.Map;
import java.util.StringJoiner;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

import javax.jms.Destination;
import javax.jms.InvalidDestinationException;
import javax.jms.JMSException;
import javax.jms.Queue;

/**
 * IBM MQ's client, whose names are URIs: queue://MANAGER/QUEUE?OPTIONS and topic://TOPIC?OPTIONS.
 * The bridge writes a queue with a manager as QUEUE@MANAGER.
 */
final class IbmMq extends Dialect {
    private static final Pattern URI =
            Pattern.compile("(?:queue://([^/]*)/|topic://)([^?]*)(.*)", Pattern.DOTALL);

    @Override
    String name(Address address) throws InvalidDestinationException {
        String name = super.name(address).replace("?", "%3F");
        int at = name.lastIndexOf('@');
        String uri =
                address.isTopic
                        ? "topic://" + address.name.replace("%", "%25").replace("?", "%3F")
                        : at < 0
                                ? "queue:///" + name
                                : "queue://" + name.substring(at + 1) + "/" + name.substring(0, at);
        StringJoiner text = new StringJoiner("&", uri + "?", "").setEmptyValue(uri);
        for (Map.Entry<String, String> option : address.options.entrySet()) {
            if (option.getKey().equals(Address.ENGINE)) {
                continue;
            }
            if (!option.getValue().matches("[0-9]+")) {
                throw new InvalidDestinationException(option.getKey() + " must be a number");
            }
            text.add(option.getKey() + "=" + option.getValue());
        }
        return text.toString();
    }

    @Override
    Address address(Destination destination) throws JMSException {
        Address plain = super.address(destination);
        Matcher uri = URI.matcher(plain.name);
        if (!uri.matches()) {
            return plain;
        }
        String manager = uri.group(1), name = uri.group(2);
        Map<String, String> options = Address.parse(uri.group(3), false).options;
        if (plain.isTopic) {
            name = name.replace("%3F", "?").replace("%25", "%");
        } else if (manager != null && !manager.isEmpty()) {
            name += "@" + manager;
        }
        return new Address(plain.isTopic, name, null, null, options);
    }

    @Override
    boolean same(Queue one, Queue other) throws JMSException {
        return address(one).name.split("@", 2)[0].equals(address(other).name.split("@", 2)[0]);
    }
}
