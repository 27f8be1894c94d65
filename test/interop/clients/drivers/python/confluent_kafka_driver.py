"""The driver for confluent-kafka."""

import sys

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from protocol import CA, PASSWORD, POLL_MS, USER, run, show, stopping


class Driver:
    def __init__(self, broker, client_id):
        self.config = {"bootstrap.servers": broker, "client.id": client_id}
        if USER:
            self.config |= {
                "security.protocol": "SASL_SSL",
                "ssl.ca.location": CA,
                "sasl.mechanism": "SCRAM-SHA-256",
                "sasl.username": USER,
                "sasl.password": PASSWORD,
            }

    def produce(self, topic, codecs, records):
        for partition, codec in enumerate(codecs):
            producer = Producer(self.config | {"compression.type": codec})
            for key, value in records:
                producer.produce(topic, value, key, partition, on_delivery=require)
            producer.flush()

    def read(self, topic, offset, max_bytes):
        settings = {
            "group.id": "unused",  # the library demands one
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "max.partition.fetch.bytes": max_bytes,
            "check.crcs": True,
        }
        consumer = Consumer(self.config | settings)
        consumer.assign([TopicPartition(topic, 0, offset)])
        consume(consumer, on_error=require)

    def join(self, topic, group):
        settings = {
            "group.id": group,
            "auto.offset.reset": "earliest",
            "heartbeat.interval.ms": 500,
            "auto.commit.interval.ms": 200,
        }
        consumer = Consumer(self.config | settings)
        consumer.subscribe([topic])
        consume(consumer, on_error=lambda error: print(error, file=sys.stderr))


def require(error, _message=None):
    if error:
        raise KafkaException(error)


def consume(consumer, on_error):
    while not stopping.is_set():
        m = consumer.poll(POLL_MS / 1000)
        if m is None:
            continue
        if m.error():
            on_error(m.error())
        else:
            show(m.partition(), m.offset(), m.key(), m.value())
    consumer.close()


run(Driver)
