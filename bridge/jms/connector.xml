<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>busbridge</groupId>
    <artifactId>busbridge</artifactId>
    <version>1</version>
    <relativePath>pom.xml</relativePath>
  </parent>
  <artifactId>busbridge-connector</artifactId>
  <description>Links a JMS provider to busbridge</description>

  <properties>
    <maven.compiler.release>8</maven.compiler.release>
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
    <dependency>
      <groupId>com.ibm.mq</groupId>
      <artifactId>com.ibm.mq.allclient</artifactId>
      <version>9.4.1.0</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <configuration>
          <includes>
            <include>busbridge/common/**</include>
            <include>busbridge/jms/**</include>
          </includes>
          <testIncludes>
            <testInclude>busbridge/common/**</testInclude>
            <testInclude>busbridge/jms/**</testInclude>
          </testIncludes>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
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
        <configuration>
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
