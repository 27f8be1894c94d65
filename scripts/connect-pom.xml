<?xml version="1.0" encoding="UTF-8"?>
<!-- Kafka Connect, its file connectors and MirrorMaker 2, for install-tools. They call Kafka's internal
     classes, which move between releases, so they get a class path of one version. Nothing is built. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>firn</groupId>
  <artifactId>connect-peer</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <connect.version>4.3.1</connect.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>${connect.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-file</artifactId>
      <version>${connect.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-mirror</artifactId>
      <version>${connect.version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
      <scope>runtime</scope>
    </dependency>
  </dependencies>
</project>
