import com.sun.net.httpserver.HttpServer;

import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executors;

import javax.jms.ConnectionFactory;
import javax.naming.InitialContext;

/** The application as a program. Its argument is a port; jndi.properties names the provider. */
public final class ApplicationServer {
    private ApplicationServer() {}

    public static void main(String[] arguments) throws Exception {
        Application application =
                new Application(InitialContext.<ConnectionFactory>doLookup("jms/Bus"));
        HttpServer server =
                HttpServer.create(
                        new InetSocketAddress(
                                InetAddress.getLoopbackAddress(), Integer.parseInt(arguments[0])),
                        0);
        server.createContext(
                "/",
                exchange -> {
                    String body =
                            new String(
                                    exchange.getRequestBody().readAllBytes(),
                                    StandardCharsets.UTF_8);
                    byte[] answer = application.handle(body).getBytes(StandardCharsets.UTF_8);
                    exchange.sendResponseHeaders(200, answer.length);
                    exchange.getResponseBody().write(answer);
                    exchange.close();
                });
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
        System.out.println("application ready");
    }
}
