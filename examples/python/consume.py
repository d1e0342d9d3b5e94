"""Prints a topic's rows as JSON lines, with Confluent's own client and nothing of Landfall's.

    pip install 'confluent-kafka[avro,schemaregistry]'
    python consume.py localhost:9092 http://localhost:8081 landfall.crawl.t_sq_rankings
"""

import json
import sys

from confluent_kafka import Consumer, KafkaException
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

brokers, registry_url, topic = sys.argv[1:]
registry = SchemaRegistryClient({"url": registry_url})
deserialize = AvroDeserializer(registry, conf={"subject.name.strategy.type": "TOPIC"})
consumer = Consumer({"bootstrap.servers": brokers, "group.id": f"example.{topic}", "auto.offset.reset": "earliest"})
consumer.subscribe([topic])

while True:
    message = consumer.poll(1)
    if message is None:
        continue
    if message.error():
        raise KafkaException(message.error())
    if message.value()[0] != 0:
        print(f"Offset {message.offset()} was published with no registry set.", file=sys.stderr)
        continue
    event = deserialize(message.value(), SerializationContext(topic, MessageField.VALUE))
    row = {**event.get("row", {}), **event["extra"]}
    print(json.dumps({"op": event["op"], "row": row}, default=str), flush=True)
