package busbridge.jms.amqp;

import busbridge.jms.settings.Settings;

import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Arrays;
import java.util.Base64;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

import javax.net.ssl.KeyManager;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;

/** Connects to the bridge, in the clear or with TLS. Certificates are read anew each time. */
final class Sockets {
    static final int HANDSHAKE_MILLIS = 30_000;
    private static final Pattern PRIVATE_KEY =
            Pattern.compile("-----BEGIN PRIVATE KEY-----([^-]*)-----END PRIVATE KEY-----");

    private Sockets() {}

    /** Connects `socket`, and returns it or the TLS socket on top of it. */
    static Socket connect(Socket socket, URI url, Settings settings) throws IOException {
        int port = url.getPort() >= 0 ? url.getPort() : Settings.isTls(url) ? 5671 : 5672;
        InetSocketAddress address = new InetSocketAddress(url.getHost(), port);
        if (!Settings.isTls(url)
                && settings.user != null
                && !address.isUnresolved()
                && !address.getAddress().isLoopbackAddress()) {
            throw new IOException("a password is sent only over amqps:// or to loopback");
        }
        socket.connect(address, HANDSHAKE_MILLIS);
        socket.setTcpNoDelay(true);
        socket.setSoTimeout(HANDSHAKE_MILLIS);
        if (!Settings.isTls(url)) {
            return socket;
        }

        SSLSocket secure =
                (SSLSocket)
                        context(settings)
                                .getSocketFactory()
                                .createSocket(socket, url.getHost(), port, true);
        SSLParameters parameters = secure.getSSLParameters();
        parameters.setEndpointIdentificationAlgorithm("HTTPS");
        parameters.setProtocols(
                Arrays.stream(secure.getSupportedProtocols())
                        .filter(name -> name.matches("TLSv1\\.[23]"))
                        .toArray(String[]::new));
        secure.setSSLParameters(parameters);
        secure.startHandshake();
        return secure;
    }

    private static SSLContext context(Settings settings) throws IOException {
        try {
            SSLContext context = SSLContext.getInstance("TLS");
            context.init(
                    settings.keyFile == null ? null : identity(settings),
                    settings.caFile == null ? null : trust(settings.caFile),
                    null);
            return context;
        } catch (GeneralSecurityException failure) {
            throw new IOException("cannot set up TLS", failure);
        }
    }

    private static TrustManager[] trust(Path file) throws IOException, GeneralSecurityException {
        KeyStore store = emptyStore();
        for (Certificate authority : certificates(file)) {
            store.setCertificateEntry("authority" + store.size(), authority);
        }
        TrustManagerFactory factory =
                TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        factory.init(store);
        return factory.getTrustManagers();
    }

    private static KeyManager[] identity(Settings settings)
            throws IOException, GeneralSecurityException {
        Certificate[] chain = certificates(settings.certificateFile);
        Matcher pem =
                PRIVATE_KEY.matcher(
                        new String(
                                Files.readAllBytes(settings.keyFile), StandardCharsets.US_ASCII));
        if (!pem.find()) {
            throw new IOException(settings.keyFile + " holds no unencrypted PKCS #8 key");
        }
        PrivateKey key =
                KeyFactory.getInstance(chain[0].getPublicKey().getAlgorithm())
                        .generatePrivate(
                                new PKCS8EncodedKeySpec(
                                        Base64.getMimeDecoder().decode(pem.group(1))));

        char[] inMemoryOnly = {'-'};
        KeyStore store = emptyStore();
        store.setKeyEntry("connector", key, inMemoryOnly, chain);
        KeyManagerFactory factory =
                KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
        factory.init(store, inMemoryOnly);
        return factory.getKeyManagers();
    }

    private static Certificate[] certificates(Path file)
            throws IOException, GeneralSecurityException {
        try (InputStream input = Files.newInputStream(file)) {
            Certificate[] found =
                    CertificateFactory.getInstance("X.509")
                            .generateCertificates(input)
                            .toArray(new Certificate[0]);
            if (found.length == 0) {
                throw new IOException(file + " holds no certificate");
            }
            return found;
        }
    }

    private static KeyStore emptyStore() throws IOException, GeneralSecurityException {
        KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
        store.load(null, null);
        return store;
    }
}
