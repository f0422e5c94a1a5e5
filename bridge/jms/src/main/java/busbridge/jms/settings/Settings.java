package busbridge.jms.settings;

import java.io.IOException;
import java.io.Reader;
import java.net.URI;
import java.net.URISyntaxException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Hashtable;
import java.util.List;
import java.util.Properties;
import java.util.TreeSet;
import java.util.stream.Collectors;

/** The settings file. Optional values are null when absent. */
public final class Settings {
    private static final String JNDI_PREFIX = "jndi.";

    public final List<URI> urls = new ArrayList<>();
    public final String bus, foreignBus, user;
    public final Path passwordFile, caFile, certificateFile, keyFile;
    public final String connectionFactory, stateQueue, replyQueue, exceptionQueue, providerUser;
    public final Path providerPasswordFile;
    public final List<Path> providerClasspath = new ArrayList<>();
    public final Hashtable<String, String> jndi = new Hashtable<>();
    public final List<String> objectClasses;
    public final int rememberedRequests, requestSeconds, pullConnections;

    private final Path file;
    private final Properties unread = new Properties();
    private final List<String> mistakes = new ArrayList<>();

    /** The exception's message lists every mistake in the file. */
    public Settings(Path file) throws IOException {
        this.file = file;
        try (Reader reader = Files.newBufferedReader(file, StandardCharsets.UTF_8)) {
            unread.load(reader);
        } catch (IOException | IllegalArgumentException failure) {
            throw new IOException(file + ": error: cannot read it: " + failure, failure);
        }
        require("url", "bus", "foreign_bus");
        together("user", "password_file");
        together("certificate_file", "key_file");
        together("provider_user", "provider_password_file");

        bus = text("bus", null);
        foreignBus = text("foreign_bus", null);
        user = text("user", null);
        passwordFile = path("password_file");
        caFile = path("ca_file");
        certificateFile = path("certificate_file");
        keyFile = path("key_file");
        list("url").forEach(this::addUrl);
        connectionFactory = text("connection_factory", "jms/busbridge/ConnectionFactory");
        stateQueue = text("state_queue", "jms/busbridge/State");
        replyQueue = text("reply_queue", "jms/busbridge/Replies");
        exceptionQueue = text("exception_queue", "jms/busbridge/Exceptions");
        providerUser = text("provider_user", null);
        providerPasswordFile = path("provider_password_file");
        for (String entry : list("provider_classpath")) {
            providerClasspath.add(readable("provider_classpath", entry));
        }
        objectClasses = list("object_classes");
        rememberedRequests = number("remembered_requests", 100_000);
        requestSeconds = number("request_seconds", 300);
        pullConnections = number("pull_connections", 16);

        for (String key : new TreeSet<>(unread.stringPropertyNames())) {
            if (key.startsWith(JNDI_PREFIX)) {
                jndi.put(key.substring(JNDI_PREFIX.length()), text(key, ""));
            } else {
                mistake("unknown key '" + key + "'");
            }
        }
        if (!mistakes.isEmpty()) {
            throw new IOException(String.join("\n", mistakes));
        }
    }

    /** The first line. It is read at each login, so that a changed password needs no restart. */
    public static String password(Path file) throws IOException {
        return new String(Files.readAllBytes(file), StandardCharsets.UTF_8).split("\r?\n", 2)[0];
    }

    public static boolean isTls(URI url) {
        return url.getScheme().equals("amqps");
    }

    private boolean has(String key) {
        return !unread.getProperty(key, "").trim().isEmpty();
    }

    private void require(String... keys) {
        for (String key : keys) {
            if (!has(key)) {
                mistake("'" + key + "' is required");
            }
        }
    }

    private void together(String one, String other) {
        if (has(one) != has(other)) {
            mistake("'" + one + "' and '" + other + "' go together");
        }
    }

    private String text(String key, String otherwise) {
        String value = has(key) ? unread.getProperty(key).trim() : otherwise;
        unread.remove(key);
        return value;
    }

    private List<String> list(String key) {
        return Arrays.stream(text(key, "").split(","))
                .map(String::trim)
                .filter(item -> !item.isEmpty())
                .collect(Collectors.toList());
    }

    private int number(String key, int otherwise) {
        String value = text(key, String.valueOf(otherwise));
        if (value.matches("[1-9][0-9]{0,8}")) {
            return Integer.parseInt(value);
        }
        mistake("'" + key + "' must be a number from 1 to 999999999");
        return otherwise;
    }

    private Path path(String key) {
        String value = text(key, null);
        return value == null ? null : readable(key, value);
    }

    private Path readable(String key, String name) {
        Path path = file.toAbsolutePath().resolveSibling(name);
        if (!Files.isReadable(path)) {
            mistake("'" + key + "': cannot read " + path);
        }
        return path;
    }

    /** Never quotes the URL, which may hold a password. */
    private void addUrl(String text) {
        try {
            URI url = new URI(text).parseServerAuthority();
            if (url.getUserInfo() != null) {
                mistake("'url' cannot hold a login: use 'user' and 'password_file'");
            } else if (!text.matches("amqps?://.*")
                    || url.getHost() == null
                    || url.getPort() > 65535) {
                throw new URISyntaxException(text, "not an AMQP URL");
            } else if (!isTls(url) && (caFile != null || certificateFile != null)) {
                mistake("'ca_file' and 'certificate_file' need an amqps:// 'url'");
            }
            urls.add(url);
        } catch (URISyntaxException failure) {
            mistake("'url' must be amqp://HOST[:PORT] or amqps://HOST[:PORT]");
        }
    }

    private void mistake(String text) {
        mistakes.add(file + ": error: " + text);
    }
}
