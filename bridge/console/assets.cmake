# Builds the console page into the bridge library.
