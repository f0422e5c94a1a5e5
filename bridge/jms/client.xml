<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>busbridge</groupId>
    <artifactId>busbridge</artifactId>
    <version>1</version>
    <relativePath>pom.xml</relativePath>
  </parent>
  <artifactId>busbridge-client</artifactId>
  <description>XA on Qpid JMS, and the resource adapter</description>

  <properties>
    <maven.compiler.release>11</maven.compiler.release>
    <work>${project.build.directory}</work>
    <adapter>${project.basedir}/target/busbridge-adapter</adapter>
    <!-- These two releases differ only in their JMS package, and need the same libraries. -->
    <qpid.javax>1.13.0</qpid.javax>
    <qpid.jakarta>2.7.0</qpid.jakarta>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.apache.qpid</groupId>
      <artifactId>qpid-jms-client</artifactId>
      <version>${qpid.javax}</version>
    </dependency>
    <!-- The adapter logs each failure once; Qpid would log it for every attempt. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <version>2.0.16</version>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>org.apache.geronimo.specs</groupId>
      <artifactId>geronimo-j2ee-connector_1.6_spec</artifactId>
      <version>1.0</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <configuration>
          <includes>
            <include>busbridge/common/Failures.java</include>
            <include>busbridge/common/Threads.java</include>
            <include>busbridge/client/**</include>
            <include>busbridge/adapter/**</include>
          </includes>
          <testIncludes>
            <testInclude>busbridge/client/**</testInclude>
            <testInclude>busbridge/adapter/**</testInclude>
          </testIncludes>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <configuration>
          <artifactSet>
            <includes>
              <include>busbridge:*</include>
            </includes>
          </artifactSet>
        </configuration>
        <executions>
          <execution>
            <id>javax</id>
            <goals>
              <goal>shade</goal>
            </goals>
            <configuration>
              <outputFile>${work}/javax/busbridge.jar</outputFile>
            </configuration>
          </execution>
          <execution>
            <id>jakarta</id>
            <goals>
              <goal>shade</goal>
            </goals>
            <configuration>
              <outputFile>${work}/jakarta/busbridge.jar</outputFile>
              <relocations>
                <relocation>
                  <pattern>javax.jms</pattern>
                  <shadedPattern>jakarta.jms</shadedPattern>
                </relocation>
                <relocation>
                  <pattern>javax.resource</pattern>
                  <shadedPattern>jakarta.resource</shadedPattern>
                </relocation>
              </relocations>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.6.1</version>
        <executions>
          <execution>
            <id>libraries</id>
            <phase>package</phase>
            <goals>
              <goal>copy-dependencies</goal>
            </goals>
            <configuration>
              <includeScope>runtime</includeScope>
              <excludeArtifactIds>jakarta.jms-api,qpid-jms-client</excludeArtifactIds>
              <outputDirectory>${work}/libraries</outputDirectory>
            </configuration>
          </execution>
          <execution>
            <id>qpid</id>
            <phase>package</phase>
            <goals>
              <goal>copy</goal>
            </goals>
            <configuration>
              <artifactItems>
                <artifactItem>
                  <groupId>org.apache.qpid</groupId>
                  <artifactId>qpid-jms-client</artifactId>
                  <version>${qpid.javax}</version>
                  <outputDirectory>${work}/javax</outputDirectory>
                </artifactItem>
                <artifactItem>
                  <groupId>org.apache.qpid</groupId>
                  <artifactId>qpid-jms-client</artifactId>
                  <version>${qpid.jakarta}</version>
                  <outputDirectory>${work}/jakarta</outputDirectory>
                </artifactItem>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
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
                <macrodef name="archives">
                  <attribute name="api"/>
                  <sequential>
                    <zip destfile="${output}-@{api}.jar">
                      <zipfileset src="${work}/@{api}/busbridge.jar"
                                  excludes="busbridge/adapter/**"/>
                    </zip>
                    <copy file="src/main/connector/ra.xml" todir="${work}/@{api}/META-INF">
                      <filterchain>
                        <replacestring from="javax.jms" to="@{api}.jms"/>
                        <replacestring from="javax.resource" to="@{api}.resource"/>
                      </filterchain>
                    </copy>
                    <jar destfile="${adapter}-@{api}.rar">
                      <fileset dir="${work}/@{api}"/>
                      <fileset dir="${work}/libraries"/>
                    </jar>
                  </sequential>
                </macrodef>
                <archives api="javax"/>
                <archives api="jakarta"/>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
