<?xml version="1.0" encoding="UTF-8"?>
<!-- Kafka with Aiven's plug-in for tiered storage, which the benchmarks compare cold reads with. The plug-in
     calls an internal class that Kafka 4.4 has moved, so it gets the release before. Nothing is built. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>firn</groupId>
  <artifactId>tiered-peer</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.3.1</version>
    </dependency>
    <dependency>
      <groupId>io.aiven</groupId>
      <artifactId>tiered-storage-for-apache-kafka-core</artifactId>
      <version>1.0.0</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
      <scope>runtime</scope>
    </dependency>
  </dependencies>
</project>
