<?xml version="1.0" encoding="UTF-8"?>
<!-- Nothing is built from this file. It lists Kafka Connect's jars and Debezium's own plugin archive. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>landfall</groupId>
  <artifactId>bench-debezium</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <debezium.version>3.7.1.Final</debezium.version>
    <kafka.version>4.4.0</kafka.version>
    <log4j.version>2.26.1</log4j.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>${kafka.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.logging.log4j</groupId>
      <artifactId>log4j-api</artifactId>
      <version>${log4j.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.logging.log4j</groupId>
      <artifactId>log4j-core</artifactId>
      <version>${log4j.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.logging.log4j</groupId>
      <artifactId>log4j-slf4j-impl</artifactId>
      <version>${log4j.version}</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.11.0</version>
        <configuration>
          <markersDirectory>${into}/markers</markersDirectory>
          <outputDirectory>${into}/connect</outputDirectory>
          <includeScope>runtime</includeScope>
          <artifactItems>
            <artifactItem>
              <groupId>io.debezium</groupId>
              <artifactId>debezium-connector-mysql</artifactId>
              <version>${debezium.version}</version>
              <classifier>plugin</classifier>
              <type>tar.gz</type>
              <outputDirectory>${into}/plugins</outputDirectory>
            </artifactItem>
          </artifactItems>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
