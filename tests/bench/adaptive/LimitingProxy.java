import com.netflix.concurrency.limits.Limit;
import com.netflix.concurrency.limits.Limiter;
import com.netflix.concurrency.limits.limit.Gradient2Limit;
import com.netflix.concurrency.limits.limit.VegasLimit;
import com.netflix.concurrency.limits.limiter.SimpleLimiter;
import java.io.BufferedReader;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Optional;

/**
 * Puts Netflix's concurrency-limits before the benchmark's service. Its requests and responses have
 * no bodies, so this proxy passes on only their heads.
 */
final class LimitingProxy {
  private static final String REFUSAL = "HTTP/1.1 503 Overloaded\r\ncontent-length: 0\r\n\r\n";

  private LimitingProxy() {}

  /** The arguments are the algorithm, the proxy's port and the service's port. */
  public static void main(String[] arguments) throws IOException {
    Limit limit =
        arguments[0].equals("vegas") ? VegasLimit.newDefault() : Gradient2Limit.newDefault();
    Limiter<Void> limiter = SimpleLimiter.newBuilder().limit(limit).build();
    int servicePort = Integer.parseInt(arguments[2]);
    InetAddress loopback = InetAddress.getLoopbackAddress();
    try (ServerSocket listener = new ServerSocket(Integer.parseInt(arguments[1]), 1024, loopback)) {
      while (true) {
        Socket caller = listener.accept();
        new Thread(() -> serve(caller, servicePort, limiter)).start();
      }
    }
  }

  private static void serve(Socket caller, int servicePort, Limiter<Void> limiter) {
    try (caller;
        Socket service = new Socket(InetAddress.getLoopbackAddress(), servicePort)) {
      BufferedReader requests = reader(caller);
      BufferedReader responses = reader(service);
      while (true) {
        String request = readHead(requests);
        Optional<Limiter.Listener> permit = limiter.acquire(null);
        String response = REFUSAL;
        if (permit.isPresent()) {
          write(service, request);
          response = readHead(responses);
          permit.get().onSuccess();
        }
        write(caller, response);
      }
    } catch (IOException closed) {
      // The caller has closed its connection, or the run is over.
    }
  }

  private static BufferedReader reader(Socket socket) throws IOException {
    socket.setTcpNoDelay(true);
    return new BufferedReader(
        new InputStreamReader(socket.getInputStream(), StandardCharsets.US_ASCII));
  }

  private static String readHead(BufferedReader reader) throws IOException {
    StringBuilder head = new StringBuilder();
    for (String line = reader.readLine(); line != null; line = reader.readLine()) {
      head.append(line).append("\r\n");
      if (line.isEmpty()) {
        return head.toString();
      }
    }
    throw new EOFException();
  }

  private static void write(Socket socket, String head) throws IOException {
    socket.getOutputStream().write(head.getBytes(StandardCharsets.US_ASCII));
  }
}
