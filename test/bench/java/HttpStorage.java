import io.aiven.kafka.tieredstorage.storage.BytesRange;
import io.aiven.kafka.tieredstorage.storage.KeyNotFoundException;
import io.aiven.kafka.tieredstorage.storage.ObjectKey;
import io.aiven.kafka.tieredstorage.storage.StorageBackend;
import io.aiven.kafka.tieredstorage.storage.StorageBackendException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.util.Map;

/**
 * A back end for Aiven's tiered storage plug-in, whose own one for S3 is not on Maven. It sends
 * unsigned requests to the public bucket at "url". Chunks, caches and prefetching are the plug-in's.
 */
public final class HttpStorage implements StorageBackend {
  private String bucket;

  @Override
  public void configure(Map<String, ?> configs) {
    bucket = (String) configs.get("url");
  }

  @Override
  public long upload(InputStream in, ObjectKey key) throws StorageBackendException {
    try {
      byte[] body = in.readAllBytes();
      HttpURLConnection request = open("PUT", key);
      request.setDoOutput(true);
      request.setFixedLengthStreamingMode(body.length);
      try (OutputStream out = request.getOutputStream()) {
        out.write(body);
      }
      request.getInputStream().close();
      return body.length;
    } catch (IOException e) {
      throw new StorageBackendException("upload " + key, e);
    }
  }

  @Override
  public InputStream fetch(ObjectKey key) throws StorageBackendException {
    return get(key, "bytes=0-");
  }

  @Override
  public InputStream fetch(ObjectKey key, BytesRange range) throws StorageBackendException {
    if (range.isEmpty()) {
      return InputStream.nullInputStream();
    }
    return get(key, "bytes=" + range.firstPosition() + "-" + range.lastPosition());
  }

  @Override
  public void delete(ObjectKey key) throws StorageBackendException {
    try {
      open("DELETE", key).getInputStream().close();
    } catch (IOException e) {
      throw new StorageBackendException("delete " + key, e);
    }
  }

  private InputStream get(ObjectKey key, String range) throws StorageBackendException {
    try {
      HttpURLConnection request = open("GET", key);
      request.setRequestProperty("Range", range);
      if (request.getResponseCode() == HttpURLConnection.HTTP_NOT_FOUND) {
        throw new KeyNotFoundException(this, key);
      }
      return request.getInputStream();
    } catch (IOException e) {
      throw new StorageBackendException("fetch " + key, e);
    }
  }

  private HttpURLConnection open(String method, ObjectKey key) throws IOException {
    HttpURLConnection request =
        (HttpURLConnection) URI.create(bucket + "/" + key.value()).toURL().openConnection(Proxy.NO_PROXY);
    request.setRequestMethod(method);
    return request;
  }
}
