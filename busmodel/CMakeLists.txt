file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(busmodel STATIC ${sources})
target_compile_options(busmodel PRIVATE ${BUSBRIDGE_WARNINGS})
target_link_libraries(busmodel PUBLIC PkgConfig::GLIB PkgConfig::SODIUM PkgConfig::JANSSON m)
