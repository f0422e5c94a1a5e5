# Builds the console page into its library, as the table console_assets.
set(type.html "text/html; charset=utf-8")
set(type.css "text/css; charset=utf-8")
set(type.js "text/javascript; charset=utf-8")
set(type.svg "image/svg+xml")

file(GLOB page_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/page/*.*)
list(FILTER page_files INCLUDE REGEX "\\.(html|css|js|svg)$")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_files})

set(assets "")
foreach(file ${page_files})
  get_filename_component(name ${file} NAME)
  get_filename_component(extension ${file} LAST_EXT)
  file(SIZE ${file} size)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND assets
    "{\"/${name}\", \"${type${extension}}\", {(const uint8_t *)\"${escaped}\", ${size}}},\n")
endforeach()

file(CONFIGURE OUTPUT console_assets.c @ONLY CONTENT
  "#include \"bridge/console/request.h\"\nconst Asset console_assets[] = {\n@assets@{0}};\n")
target_sources(bridge_console  PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/console_assets.c)
