# Installs the service files and describes the Debian package.
