<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>busbridge</groupId>
  <artifactId>busbridge-connector</artifactId>
  <version>1</version>
  <description>Links a JMS provider to busbridge</description>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>8</maven.compiler.release>
    <output>${project.build.directory}/${project.artifactId}</output>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.qpid</groupId>
      <artifactId>proton-j</artifactId>
      <version>0.34.1</version>
    </dependency>
    <!-- The oldest APIs that traditional WebSphere has, so that nothing newer creeps in. -->
    <dependency>
      <groupId>org.apache.geronimo.specs</groupId>
      <artifactId>geronimo-jms_1.1_spec</artifactId>
      <version>1.1.1</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>javax.servlet</groupId>
      <artifactId>javax.servlet-api</artifactId>
      <version>3.0.1</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <compilerArgs>
            <arg>-Xlint:all,-options</arg>
            <arg>-Werror</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
        <configuration>
          <archive>
            <manifest>
              <mainClass>busbridge.jms.Main</mainClass>
            </manifest>
          </archive>
        </configuration>
      </plugin>
      <!-- Proton is renamed, so that it cannot clash with a copy in the provider's client. -->
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <createDependencyReducedPom>false</createDependencyReducedPom>
          <filters>
            <filter>
              <artifact>org.apache.qpid:*</artifact>
              <excludes>
                <exclude>META-INF/MANIFEST.MF</exclude>
              </excludes>
            </filter>
          </filters>
          <relocations>
            <relocation>
              <pattern>org.apache.qpid.proton</pattern>
              <shadedPattern>busbridge.proton</shadedPattern>
            </relocation>
          </relocations>
        </configuration>
        <executions>
          <execution>
            <id>javax</id>
            <goals>
              <goal>shade</goal>
            </goals>
            <configuration>
              <outputFile>${output}-javax.jar</outputFile>
            </configuration>
          </execution>
          <execution>
            <id>jakarta</id>
            <goals>
              <goal>shade</goal>
            </goals>
            <configuration>
              <outputFile>${output}-jakarta.jar</outputFile>
              <relocations combine.children="append">
                <relocation>
                  <pattern>javax.jms</pattern>
                  <shadedPattern>jakarta.jms</shadedPattern>
                </relocation>
                <relocation>
                  <pattern>javax.servlet</pattern>
                  <shadedPattern>jakarta.servlet</shadedPattern>
                </relocation>
              </relocations>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <!-- A web archive is the jar alone: the container finds its listener by annotation. -->
      <plugin>
        <artifactId>maven-antrun-plugin</artifactId>
        <version>3.1.0</version>
        <executions>
          <execution>
            <phase>package</phase>
            <goals>
              <goal>run</goal>
            </goals>
            <configuration>
              <target>
                <war destfile="${output}-javax.war" needxmlfile="false">
                  <lib file="${output}-javax.jar"/>
                </war>
                <war destfile="${output}-jakarta.war" needxmlfile="false">
                  <lib file="${output}-jakarta.jar"/>
                </war>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
