"""What the Python drivers share. ../../doc.go has the protocol."""

import os
import signal
import sys
import threading

POLL_MS = 200
USER, PASSWORD, CA = (os.environ.get("DRIVER_" + name) for name in ("USER", "PASSWORD", "CA"))

stopping = threading.Event()


def show(partition, offset, key, value):
    print("record", partition, offset, key.decode(), value.decode(), flush=True)


def run(driver_class):
    """Carry out the command line, and return what the driver's method does."""
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    broker, client_id, command, topic, *args = sys.argv[1:]
    driver = driver_class(broker, client_id)
    match command:
        case "produce":
            records = [line.split() for line in sys.stdin.buffer]
            return driver.produce(topic, args, records)
        case "read":
            return driver.read(topic, *map(int, args))
        case "join":
            return driver.join(topic, *args)
    raise ValueError(command)
